"""Creates, lists and revokes API tokens. Only their digests are stored."""

import logging
from datetime import timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from syncpoint.access import last_admin
from syncpoint.access.callers import Caller, lower_role
from syncpoint.access.digests import digest, new_secret
from syncpoint.access.errors import LockoutError
from syncpoint.contract.access import NewToken, Token
from syncpoint.contract.parsing import invalid
from syncpoint.store import projects
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import TokenRow, now

LAST_USE_STEP = timedelta(minutes=1)

_log = logging.getLogger(__name__)


def generate() -> str:
    return f"sp_{new_secret()}"


def create(database: Database, caller: Caller, requested: NewToken) -> Token:
    """Creates a token for the caller, with no higher role or later expiry than their own credentials."""
    role = requested.role or lower_role("submitter", caller.role)
    if not caller.has(role):
        raise invalid("role", f"cannot be higher than your own, which is {caller.role}")
    if requested.expires_at and requested.expires_at <= now():
        raise invalid("expires_at", "should be in the future")
    if requested.project and not (
        caller.may_create(requested.project) or projects.exists(database, requested.project)
    ):
        raise invalid(
            "project", f"there is none named {requested.project!r}, and only an admin can create one"
        )
    expires_at = min(filter(None, (requested.expires_at, caller.expires_at)), default=None)
    with database.transaction() as session:
        allowed = requested.model_copy(update={"role": role, "expires_at": expires_at})
        created = store(session, caller.user_id, allowed, generate())
    _log.info("token %s of %s: made with the role %s", created.id, caller.name, role)
    return created


def store(session: Session, user_id: int, requested: NewToken, secret: str) -> Token:
    if requested.project and (project := projects.named(session, requested.project)):
        requested = requested.model_copy(update={"project": project.name})
    session.add(row := TokenRow(**requested.model_dump(), user_id=user_id, digest=digest(secret)))
    session.flush()
    return _describe(row).model_copy(update={"secret": secret})


def listed(database: Database, user_id: int | None) -> list[Token]:
    """Lists one user's tokens, or everyone's: the active ones first, newest first."""
    query = select(TokenRow).order_by(TokenRow.id.desc())
    with database.reading() as session:
        rows = session.scalars(query if user_id is None else query.where(TokenRow.user_id == user_id))
        return sorted(map(_describe, rows), key=lambda token: token.status != "active")


def revoke(database: Database, caller: Caller, token_id: int) -> None:
    if token_id == caller.token_id:
        raise LockoutError(
            "This is the token that you are using. Revoke it with a password or another token."
        )
    with last_admin.protected(database) as session:
        row = session.get(TokenRow, token_id)
        if row is None or not (caller.is_admin or row.user_id == caller.user_id):
            raise NotFoundError(f"You have no token with the id {token_id}.")
        row.revoked_at = row.revoked_at or now()
    _log.info("token %s of %s: revoked by %s", token_id, row.user.name, caller.name)


def record_use(database: Database, token_id: int) -> None:
    is_due = TokenRow.last_used_at.is_(None) | (TokenRow.last_used_at <= now() - LAST_USE_STEP)
    with database.transaction() as session:
        session.execute(update(TokenRow).where(TokenRow.id == token_id, is_due).values(last_used_at=now()))


def shown_project(row: TokenRow) -> str | None:
    if row.project and projects.is_deleted(row.project):
        return f"{projects.name_before_deletion(row.project)} (deleted)"
    return row.project


def _describe(row: TokenRow) -> Token:
    has_expired = row.expires_at is not None and row.expires_at <= now()
    return Token(
        id=row.id,
        name=row.name,
        user=row.user.name,
        role=lower_role(row.role, row.user.role),
        project=shown_project(row),
        status="revoked" if row.revoked_at else "expired" if has_expired else "active",
        created_at=row.created_at,
        expires_at=row.expires_at,
        last_used_at=row.last_used_at,
    )
