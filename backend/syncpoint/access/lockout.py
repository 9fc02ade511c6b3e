"""Keeps one admin able to get in."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session, aliased

from syncpoint.access.callers import TOKEN_IS_LIVE
from syncpoint.access.errors import LockoutError
from syncpoint.store.database import Database
from syncpoint.store.tables import TokenRow, UserRow

_has_a_token = (
    select(TokenRow.id)
    .where(
        TokenRow.user_id == UserRow.id, TokenRow.role == "admin", TokenRow.project.is_(None), TOKEN_IS_LIVE
    )
    .exists()
)
_ADMINS_WHO_CAN_GET_IN = select(func.count(UserRow.id)).where(
    UserRow.role == "admin", ~UserRow.is_disabled, UserRow.password_hash.is_not(None) | _has_a_token
)
_first_user = select(func.min(aliased(UserRow).id)).scalar_subquery()
_LOCK = update(UserRow).where(UserRow.id == _first_user).values(name=UserRow.name)


@contextmanager
def prevented(database: Database) -> Iterator[Session]:
    """A transaction. They take turns, or two admins could each remove the other."""
    with database.transaction() as session:
        session.connection().execute(_LOCK)
        before = session.scalar(_ADMINS_WHO_CAN_GET_IN)
        yield session
        if before and not session.scalar(_ADMINS_WHO_CAN_GET_IN):
            raise LockoutError(
                "That would leave no admin who can log in. "
                "First make sure that another has a password or an admin's token."
            )
