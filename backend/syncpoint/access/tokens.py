"""API tokens, and the browser logins that they are traded for. Only digests are stored."""

import hashlib
import secrets
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, select

from syncpoint.store.database import Database, insert_if_new
from syncpoint.store.tables import LoginRow, TokenRow, now

LOGIN_LIFETIME = timedelta(days=30)


class Caller(NamedTuple):
    name: str
    is_admin: bool


FIRST_ADMIN = Caller("admin", is_admin=True)


def generate() -> str:
    return f"sp_{secrets.token_urlsafe(32)}"


def add(database: Database, token: str, holder: Caller = FIRST_ADMIN) -> None:
    with database.transaction() as session:
        insert_if_new(session, TokenRow, digest=_digest(token), **holder._asdict())


def any_exist(database: Database) -> bool:
    with database.transaction() as session:
        return session.scalar(select(TokenRow.id).limit(1)) is not None


def is_valid(database: Database, token: str) -> bool:
    return _token_id(database, token) is not None


def log_in(database: Database, token: str) -> str | None:
    """The secret for a browser's cookie, so that the token itself is not kept there."""
    if (token_id := _token_id(database, token)) is None:
        return None
    secret = secrets.token_urlsafe(32)
    with database.transaction() as session:
        session.execute(delete(LoginRow).where(LoginRow.expires_at < now()))
        session.add(LoginRow(digest=_digest(secret), token_id=token_id, expires_at=now() + LOGIN_LIFETIME))
    return secret


def holder_of_token(database: Database, token: str) -> Caller | None:
    return _holder(database, TokenRow.digest == _digest(token))


def holder_of_login(database: Database, secret: str) -> Caller | None:
    login = select(LoginRow.token_id).where(LoginRow.digest == _digest(secret), LoginRow.expires_at > now())
    return _holder(database, TokenRow.id.in_(login))


def _holder(database: Database, which: ColumnElement[bool]) -> Caller | None:
    with database.transaction() as session:
        found = session.execute(select(TokenRow.name, TokenRow.is_admin).where(which)).first()
        return Caller(*found) if found else None


def log_out(database: Database, secret: str) -> None:
    with database.transaction() as session:
        session.execute(delete(LoginRow).where(LoginRow.digest == _digest(secret)))


def _token_id(database: Database, token: str) -> int | None:
    with database.transaction() as session:
        return session.scalar(select(TokenRow.id).where(TokenRow.digest == _digest(token)))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()
