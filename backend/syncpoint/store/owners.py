"""Keeps a user from starting anything while an admin is taking that right from them."""

from sqlalchemy import bindparam, false, select, update
from sqlalchemy.orm import Session

from syncpoint.contract.access import ROLES, Role
from syncpoint.store.tables import UserRow

_USER = select(UserRow.role, UserRow.is_disabled).where(UserRow.name == bindparam("name"))
_LOCKED_USER = _USER.with_for_update(read=True)


class OwnerError(Exception):
    """The user is disabled, or lacks the role."""


def require(session: Session, name: str | None, role: Role) -> None:
    """Checks the user's role, and keeps it from changing until the transaction ends.

    So what the transaction adds is either refused here, or seen and stopped by the change. A name that is no
    user's passes, as on rows from before there were users.
    """
    if name is None:
        return
    if session.get_bind().dialect.name == "sqlite":
        # SQLite has no row locks, and any write takes its one lock.
        session.connection().execute(update(UserRow).where(false()).values(name=UserRow.name))
    if user := session.execute(_LOCKED_USER, {"name": name}).first():
        if user.is_disabled:
            raise OwnerError(f"{name} is disabled")
        if ROLES.index(user.role) < ROLES.index(role):
            raise OwnerError(f"{name} is a {user.role}, and this needs the role {role}")
