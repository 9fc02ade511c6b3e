"""Identifies the caller behind a token or a cookie, and checks which projects they may use."""

import re
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, select

from syncpoint.access.digests import digest
from syncpoint.access.errors import ForbiddenError
from syncpoint.contract.access import ROLES, Role
from syncpoint.store import projects
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import (
    AlertRow,
    JobRow,
    LoginRow,
    PointRow,
    ProjectRow,
    TokenRow,
    TrendRow,
    UserRow,
    now,
)

# The submit form's default project and its examples' project. Any submitter may create these two.
SANDBOX, EXAMPLES = "sandbox", "examples"


class Caller(NamedTuple):
    user_id: int
    # Always the user's, and never a token's own name, which anyone can choose.
    name: str
    role: Role
    # These three are the token's. A login by password has none.
    token_id: int | None = None
    project: str | None = None
    expires_at: datetime | None = None
    # The former names of the token's project, which CI may still use.
    former_names: tuple[str, ...] = ()

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    @property
    def may_submit(self) -> bool:
        return self.has("submitter")

    def can_access(self, project: str | None) -> bool:
        return self.project in (None, project) or project in self.former_names

    def require_access(self, project: str) -> None:
        if not self.can_access(project):
            raise ForbiddenError(f"This token is only for the project {self.project!r}, not {project!r}.")

    def may_create(self, project: str) -> bool:
        """Lets a project's token create its project, since only an admin can have made such a token."""
        if self.project:
            return self.can_access(project)
        return self.is_admin or project in (SANDBOX, EXAMPLES)


def lower_role(one: Role, other: Role) -> Role:
    return min(one, other, key=ROLES.index)


# Also true of the row of nulls that an outer join gives a login without a token.
TOKEN_IS_LIVE = TokenRow.revoked_at.is_(None) & (
    TokenRow.expires_at.is_(None) | (TokenRow.expires_at > bindparam("now", callable_=now))
)
_CALLERS = select(
    *(UserRow.id, UserRow.name, UserRow.role),
    *(TokenRow.role, TokenRow.id, TokenRow.project, TokenRow.expires_at),
).where(~UserRow.is_disabled, TOKEN_IS_LIVE)
_BY_TOKEN = _CALLERS.join_from(TokenRow, UserRow).where(TokenRow.digest == bindparam("digest"))
_BY_LOGIN = (
    _CALLERS.join_from(LoginRow, UserRow)
    .outerjoin(TokenRow, TokenRow.id == LoginRow.token_id)
    .where(LoginRow.digest == bindparam("digest"), LoginRow.expires_at > bindparam("now", callable_=now))
)


def of_token(database: Database, token: str) -> Caller | None:
    return _find(database, _BY_TOKEN, token)


def of_login(database: Database, secret: str) -> Caller | None:
    return _find(database, _BY_LOGIN, secret)


def _find(database: Database, query: Select[*tuple[Any, ...]], secret: str) -> Caller | None:
    with database.reading() as session:
        row = session.execute(query, {"digest": digest(secret)}).first()
        if row is None:
            return None
        user_id, name, role, token_role, token_id, project, expires_at = row
        former = tuple(projects.former_names(session, project)) if project else ()
    return Caller(user_id, name, lower_role(role, token_role or role), token_id, project, expires_at, former)


def require_existing_or_creatable(database: Database, caller: Caller, project: str) -> None:
    if not (caller.may_create(project) or projects.exists(database, project)):
        raise NotFoundError(f"There is no project named {project!r}, and only an admin can create one.")


def require_in_project(database: Database, caller: Caller, kind: str, given_id: str) -> None:
    """Tells a project's token that another project's job, alert or point does not exist."""
    if not caller.project:
        return
    number = int(given_id) if re.fullmatch(r"[0-9]{1,10}", given_id) and int(given_id) < 2**31 else None
    names = select(ProjectRow.name)
    owner = {
        "job": names.join(JobRow).where(JobRow.id == given_id),
        "alert": names.join(AlertRow).where(AlertRow.id == number),
        "point": names.join(TrendRow).join(PointRow).where(PointRow.id == number),
    }[kind]
    with database.reading() as session:
        if session.scalar(owner) != caller.project:
            raise NotFoundError(f"The project {caller.project!r} has no {kind} with the id {given_id!r}.")
