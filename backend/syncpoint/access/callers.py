"""Who is behind a token or a cookie, and what they may do."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, select

from syncpoint.access.digests import digest
from syncpoint.access.errors import ForbiddenError
from syncpoint.contract.access import ROLES, Role
from syncpoint.store import projects
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import LoginRow, TokenRow, UserRow, now

# Where the form's first try and its examples go, so that they work before an admin has run any.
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

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    @property
    def may_submit(self) -> bool:
        return self.has("submitter")

    def reaches(self, project: str | None) -> bool:
        return self.project in (None, project)

    def must_reach(self, project: str) -> None:
        if not self.reaches(project):
            raise ForbiddenError(f"This token is only for the project {self.project!r}, not {project!r}.")

    def may_create(self, project: str) -> bool:
        """Only an admin can have made a token for a project that does not exist."""
        if self.project:
            return project == self.project
        return self.is_admin or project in (SANDBOX, EXAMPLES)


def lower(one: Role, other: Role) -> Role:
    return min(one, other, key=ROLES.index)


# Also true of the row of nulls that an outer join gives a login without a token.
TOKEN_IS_LIVE = TokenRow.revoked_at.is_(None) & (
    TokenRow.expires_at.is_(None) | (TokenRow.expires_at > bindparam("now", callable_=now))
)
# Built once, since every request runs one of them.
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
    row = database.first_row(query, digest=digest(secret), now=now())
    if row is None:
        return None
    user_id, name, role, token_role, *token = row
    return Caller(user_id, name, lower(role, token_role or role), *token)


def must_find_or_create(database: Database, caller: Caller, project: str) -> None:
    """Before something that would create a missing project."""
    if not (caller.may_create(project) or projects.exists(database, project)):
        raise NotFoundError(f"There is no project named {project!r}, and only an admin can create one.")
