"""Stops what goes on in a user's name. Each thing lasts only while its owner has the role to make it."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Text, cast, select, update
from sqlalchemy.orm import QueryableAttribute, Session

from syncpoint.access.callers import TOKEN_IS_LIVE, lower_role
from syncpoint.access.owned import LINK_IS_LIVE, counted
from syncpoint.contract.access import Role
from syncpoint.contract.ownership import OwnedKind
from syncpoint.store import cancelling
from syncpoint.store.database import changed_rows, chunks
from syncpoint.store.tables import (
    DeliveryRow,
    JobRow,
    ScheduleRow,
    ShareLinkRow,
    TokenRow,
    UserRow,
    WebhookRow,
    now,
)
from syncpoint.store.tables.webhooks import FAILED_AS_DISABLED


class Kind(NamedTuple):
    # The lowest role that can make one.
    role: Role
    # The column in an item's id, and the one that names its owner.
    key: QueryableAttribute[Any]
    owner: QueryableAttribute[Any]

    def owner_value(self, user: UserRow) -> int | str:
        return user.id if self.owner is TokenRow.user_id else user.name

    def among(self, user: UserRow, keys: Collection[str]) -> ColumnElement[bool]:
        """Matches the user's rows with these keys, and those whose owner is unknown."""
        is_theirs: ColumnElement[bool] = self.owner == self.owner_value(user)
        may_be_theirs = is_theirs | self.owner.is_(None) if self.role == "admin" else is_theirs
        return may_be_theirs & cast(self.key, Text).in_(keys)


KINDS: dict[OwnedKind, Kind] = {
    "jobs": Kind("submitter", JobRow.project_id, JobRow.submitted_by),
    "schedule": Kind("submitter", ScheduleRow.id, ScheduleRow.created_by),
    "webhook": Kind("admin", WebhookRow.id, WebhookRow.created_by),
    "invitation": Kind("admin", UserRow.id, UserRow.invited_by),
    "share_link": Kind("submitter", ShareLinkRow.id, ShareLinkRow.created_by),
    "token": Kind("viewer", TokenRow.id, TokenRow.user_id),
}


def beyond_their_role(session: Session, user: UserRow, was_admin: bool, admin: str) -> list[str]:
    """Stops what the user could no longer make, and says what that was. Write the user's row first."""
    reason = f"{user.name} was {'disabled' if user.is_disabled else f'made a {user.role}'}"
    stopped = []
    for name, kind in KINDS.items():
        if user.is_disabled or lower_role(user.role, kind.role) != kind.role:
            which = kind.owner == kind.owner_value(user)
            # They may know such a link, and a new one is soon made. Lost alerts would cost more, so a
            # webhook whose owner is unknown goes on.
            if name == "invitation" and was_admin:
                which |= kind.owner.is_(None)
            if count := _stop(session, name, which, admin, reason):
                stopped.append(counted(name, count))
    return stopped


def chosen(session: Session, user: UserRow, name: OwnedKind, keys: Collection[str], admin: str) -> list[str]:
    count = sum(
        _stop(session, name, KINDS[name].among(user, some), admin, f"{admin} stopped the work of {user.name}")
        for some in chunks(keys)
    )
    return [counted(name, count)] if count else []


def _stop(session: Session, name: OwnedKind, which: ColumnElement[bool], admin: str, reason: str) -> int:
    match name:
        case "jobs":
            return cancelling.cancel(session, admin, which).total()
        case "webhook":
            return _disable_webhooks(session, which, reason)
        case "schedule":
            stopping = update(ScheduleRow).where(ScheduleRow.stopped_because.is_(None))
            stopping = stopping.values(stopped_because=reason)
        case "invitation":
            stopping = update(UserRow).where(UserRow.invited_until > now())
            stopping = stopping.values(invitation_digest=None, invited_until=None, invited_by=None)
        case "share_link":
            stopping = update(ShareLinkRow).where(LINK_IS_LIVE).values(revoked_at=now())
        case "token":
            stopping = update(TokenRow).where(TOKEN_IS_LIVE).values(revoked_at=now())
    return changed_rows(session, stopping.where(which))


def _disable_webhooks(session: Session, which: ColumnElement[bool], reason: str) -> int:
    working = update(WebhookRow).where(which, WebhookRow.disabled_at.is_(None))
    count = changed_rows(
        session, working.values(disabled_at=now(), paused_until=None, stopped_because=reason)
    )
    waiting = DeliveryRow.webhook_id.in_(select(WebhookRow.id).where(which)) & DeliveryRow.due_at.is_not(None)
    changed_rows(session, update(DeliveryRow).where(waiting).values(FAILED_AS_DISABLED))
    return count
