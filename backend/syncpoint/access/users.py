"""Lets an admin create, invite, change and list users."""

import logging
from datetime import timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from syncpoint.access import last_admin, passwords, stopping
from syncpoint.access.digests import digest, new_secret
from syncpoint.access.errors import LockoutError
from syncpoint.contract.access import Invitation, NewUser, User, UserUpdate
from syncpoint.contract.actions import ActionKind
from syncpoint.contract.parsing import invalid
from syncpoint.report.units import joined
from syncpoint.store import audit_log, owners
from syncpoint.store.database import Database, NotFoundError, insert_if_new
from syncpoint.store.tables import LoginRow, TokenRow, UserRow, now

_INVITATION_LIFETIME = timedelta(days=7)

_log = logging.getLogger(__name__)


def create(database: Database, requested: NewUser, site: str, admin: str) -> User:
    """Creates a user, and invites one who has no password. `site` is the base URL of the invitation."""
    password_hash = passwords.hashed(requested.password) if requested.password else None
    with database.transaction() as session:
        owners.require(session, admin, "admin")
        if not insert_if_new(
            session, UserRow, name=requested.name, role=requested.role, password_hash=password_hash
        ):
            raise invalid("name", f"there is already a user named {requested.name}")
        row = find(session, requested.name)
        created = _describe(row) if password_hash else invited(row, site, admin)
        audit_log.record(session, None, admin, "added_user", None, f"{row.name}, as {row.role}")
    _log.info("user %s: created as %s by %s", row.name, row.role, admin)
    return created


def invite(database: Database, name: str, site: str, admin: str) -> User:
    with database.transaction() as session:
        owners.require(session, admin, "admin")
        if (row := find(session, name)).is_disabled:
            raise invalid("name", f"{row.name} is disabled; enable them first")
        user = invited(row, site, admin)
        audit_log.record(session, None, admin, "invited", None, row.name)
    _log.info("user %s: given a link to choose a password by %s", row.name, admin)
    return user


def invited(row: UserRow, site: str, admin: str) -> User:
    """Replaces the user's invitation link. Their password works until the new link is used."""
    secret, until = new_secret(), now() + _INVITATION_LIFETIME
    row.invitation_digest, row.invited_until, row.invited_by = digest(secret), until, admin
    invitation = Invitation(url=f"{site.rstrip('/')}/invitation/{secret}", expires_at=until)
    return _describe(row).model_copy(update={"invitation": invitation})


def change(database: Database, name: str, changes: UserUpdate, admin: str) -> User:
    """Also stops what the user could no longer start, in the same transaction."""
    with last_admin.protected(database) as session:
        row = find(session, name)
        if row.name == admin and (changes.disabled or changes.role not in (None, row.role)):
            raise LockoutError("You cannot disable yourself or lower your own role. Another admin can.")
        former_role, was_disabled = row.role, row.is_disabled
        row.role = changes.role or row.role
        row.is_disabled = was_disabled if changes.disabled is None else changes.disabled
        # This waits for whatever they are starting now, so that it is stopped too. See `owners.require`.
        session.flush()
        stopped = stopping.beyond_their_role(session, row, former_role == "admin", admin)
        effect = f". That stopped {joined(stopped)}" if stopped else ""
        if row.is_disabled != was_disabled:
            set_disabled(session, row, row.is_disabled)
            kind: ActionKind = "disabled" if row.is_disabled else "enabled"
            audit_log.record(session, None, admin, kind, None, row.name + effect)
        if row.role != former_role:
            detail = f"{row.name}, from {former_role} to {row.role}{effect}"
            audit_log.record(session, None, admin, "changed_role", None, detail)
    _log.info("user %s: set to %s%s by %s", row.name, row.role, " and disabled" * row.is_disabled, admin)
    return _describe(row)


def set_disabled(session: Session, row: UserRow, is_disabled: bool) -> None:
    """Ends the user's logins and tokens. Enabling does too, in case one was created during the disabling."""
    row.is_disabled, row.invitation_digest, row.invited_until = is_disabled, None, None
    session.execute(delete(LoginRow).where(LoginRow.user_id == row.id))
    active = update(TokenRow).where(TokenRow.user_id == row.id, TokenRow.revoked_at.is_(None))
    session.execute(active.values(revoked_at=now()))


def listed(database: Database) -> list[User]:
    with database.reading() as session:
        rows = session.scalars(select(UserRow).order_by(UserRow.is_disabled, UserRow.name))
        return [_describe(row) for row in rows]


def describe(database: Database, name: str) -> User:
    with database.reading() as session:
        return _describe(find(session, name))


def find(session: Session, name: str) -> UserRow:
    if row := session.scalar(select(UserRow).where(UserRow.name == name.lower())):
        return row
    raise NotFoundError(f"There is no user named {name!r}.")


def _describe(row: UserRow) -> User:
    return User(
        name=row.name,
        role=row.role,
        disabled=row.is_disabled,
        has_password=row.password_hash is not None,
        invited_until=row.invited_until if row.invited_until and row.invited_until > now() else None,
        created_at=row.created_at,
    )
