"""Lists what goes on in a user's name: jobs, schedules, webhooks, invitations, share links and tokens."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import ColumnElement, bindparam, func, select
from sqlalchemy.orm import QueryableAttribute, Session

from syncpoint.access import tokens
from syncpoint.access.callers import TOKEN_IS_LIVE
from syncpoint.contract.ownership import Owned, OwnedKind
from syncpoint.report.units import joined, plural
from syncpoint.store.cancelling import CAN_BE_CANCELLED
from syncpoint.store.database import Database
from syncpoint.store.tables import (
    JobRow,
    ProjectRow,
    ScheduleRow,
    ShareLinkRow,
    TokenRow,
    UserRow,
    WebhookRow,
    now,
)

LINK_IS_LIVE = ShareLinkRow.revoked_at.is_(None) & (
    ShareLinkRow.expires_at.is_(None) | (ShareLinkRow.expires_at > bindparam("now", callable_=now))
)

_Owners = Iterator[tuple[str | None, Owned]]


def of_user(session: Session, user: UserRow) -> list[Owned]:
    """An admin's list ends with what any admin may have made."""
    found = list(_everything(session, user.name))
    theirs = [item for owner, item in found if owner]
    return theirs + [item for owner, item in found if not owner and user.role == "admin"]


def summaries(database: Database) -> dict[str, str]:
    """Says in a few words what each user has running. Those with nothing are left out."""
    by_owner: dict[str, list[Owned]] = {}
    with database.reading() as session:
        for owner, item in _everything(session, None):
            if owner and not item.stopped:
                by_owner.setdefault(owner, []).append(item)
    return {owner: summary(items) for owner, items in by_owner.items()}


def summary(items: Iterable[Owned]) -> str:
    counts = Counter(item.kind for item in items)
    return joined(["unfinished jobs" if kind == "jobs" else counted(kind, n) for kind, n in counts.items()])


def counted(kind: OwnedKind, count: int) -> str:
    return plural(count, kind.removesuffix("s").replace("_", " "))


def key_of(item: Owned) -> str:
    """Returns the part of its id that its table knows it by."""
    return item.id.partition(":")[2]


def _everything(session: Session, name: str | None) -> _Owners:
    """Yields each item with its owner: those of one user and of nobody known, or else everyone's."""
    for read in (_jobs, _schedules, _webhooks, _invitations, _share_links, _tokens):
        yield from read(session, name)


def _whose(owner: QueryableAttribute[Any], name: str | None) -> ColumnElement[bool]:
    return owner == name if name else owner.is_not(None)


def _item(kind: OwnedKind, key: object, name: str, project: str | None, detail: str, **rest: bool) -> Owned:
    return Owned(id=f"{kind}:{key}", kind=kind, name=name, project=project, detail=detail, **rest)


def _jobs(session: Session, name: str | None) -> _Owners:
    groups = (JobRow.submitted_by, ProjectRow.id, ProjectRow.name)
    query = select(*groups, func.count(), func.count().filter(JobRow.status == "running"))
    query = query.join_from(JobRow, ProjectRow).where(CAN_BE_CANCELLED, _whose(JobRow.submitted_by, name))
    for owner, key, project, jobs, running in session.execute(query.group_by(*groups).order_by(groups[2])):
        detail = f"{jobs - running:,} queued, {running:,} running"
        yield owner, _item("jobs", key, plural(jobs, "job"), project, detail, can_hand_over=False)


def _schedules(session: Session, name: str | None) -> _Owners:
    query = select(ScheduleRow).where(_whose(ScheduleRow.created_by, name)).order_by(ScheduleRow.name)
    for row in session.scalars(query):
        detail, is_stopped = f"Every {row.every}", row.stopped_because is not None
        yield (
            row.created_by,
            _item("schedule", row.id, row.name, row.project.name, detail, stopped=is_stopped),
        )


def _webhooks(session: Session, name: str | None) -> _Owners:
    query = select(WebhookRow, ProjectRow.name).join(ProjectRow).order_by(WebhookRow.created_at)
    for row, project in session.execute(
        query.where(_whose(WebhookRow.created_by, name) | WebhookRow.created_by.is_(None))
    ):
        # Without the path, which for Slack is itself a secret.
        host, detail = urlsplit(row.url).netloc.rpartition("@")[2], f"Added {row.created_at:%d %b %Y}"
        state = {"stopped": row.disabled_at is not None, "owner_unknown": row.created_by is None}
        yield row.created_by, _item("webhook", row.id, host, project, detail, **state)


def _invitations(session: Session, name: str | None) -> _Owners:
    query = select(UserRow).where(UserRow.invited_until > now()).order_by(UserRow.name)
    for row in session.scalars(query.where(_whose(UserRow.invited_by, name) | UserRow.invited_by.is_(None))):
        detail = f"Sets the password of this {row.role}, until {row.invited_until:%d %b %Y}"
        state = {"can_hand_over": False, "owner_unknown": row.invited_by is None}
        yield row.invited_by, _item("invitation", row.id, row.name, None, detail, **state)


def _share_links(session: Session, name: str | None) -> _Owners:
    query = select(ShareLinkRow).where(_whose(ShareLinkRow.created_by, name), LINK_IS_LIVE)
    for row in session.scalars(query.order_by(ShareLinkRow.created_at)):
        yield row.created_by, _item("share_link", row.id, row.title, row.project.name, f"Shows a {row.kind}")


def _tokens(session: Session, name: str | None) -> _Owners:
    query = select(TokenRow).join(UserRow).where(TOKEN_IS_LIVE, _whose(UserRow.name, name))
    for row in session.scalars(query.order_by(TokenRow.id)):
        detail = f"Last used {row.last_used_at:%d %b %Y, %H:%M} UTC" if row.last_used_at else "Never used"
        # Any other token could log in as its new owner.
        is_for_ci = row.project is not None
        yield (
            row.user.name,
            _item("token", row.id, row.name, tokens.shown_project(row), detail, can_hand_over=is_for_ci),
        )
