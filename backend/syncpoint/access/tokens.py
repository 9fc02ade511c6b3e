"""API tokens, and the browser logins that they are traded for. Only digests are stored."""

import hashlib
import secrets
from datetime import timedelta

from sqlalchemy import delete, select

from syncpoint.store.database import Database, insert_if_new
from syncpoint.store.tables import LoginRow, TokenRow, now

LOGIN_LIFETIME = timedelta(days=30)


def generate() -> str:
    return f"sp_{secrets.token_urlsafe(32)}"


def add(database: Database, token: str) -> None:
    with database.transaction() as session:
        insert_if_new(session, TokenRow, digest=_digest(token))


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


def is_logged_in(database: Database, secret: str) -> bool:
    with database.transaction() as session:
        login = session.get(LoginRow, _digest(secret))
        return login is not None and login.expires_at > now()


def log_out(database: Database, secret: str) -> None:
    with database.transaction() as session:
        session.execute(delete(LoginRow).where(LoginRow.digest == _digest(secret)))


def _token_id(database: Database, token: str) -> int | None:
    with database.transaction() as session:
        return session.scalar(select(TokenRow.id).where(TokenRow.digest == _digest(token)))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()
