"""Makes, lists, revokes and looks up share links. Only the digest of a link's secret is stored."""

import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from syncpoint.access.digests import digest, new_secret
from syncpoint.access.errors import ForbiddenError
from syncpoint.contract.parsing import invalid
from syncpoint.contract.share_links import ShareLink, Subject
from syncpoint.store import audit_log, owners, projects
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import ProjectRow, ShareLinkRow, now


def add(
    database: Database, project: str, subject: Subject, title: str, expires_at: datetime | None, caller: str
) -> tuple[ShareLink, str]:
    """Returns the link and its secret. The subject must be known to be the project's."""
    if expires_at and expires_at <= now():
        raise invalid("expires_at", "should be in the future")
    secret = new_secret()
    with database.transaction() as session:
        owners.require(session, caller, "submitter")
        if not (its_project := projects.find(session, project)).share_links:
            raise ForbiddenError(
                f"Share links are off in {its_project.name}. An admin can turn them on in its settings."
            )
        row = ShareLinkRow(
            **subject.model_dump(),
            id=secrets.token_hex(8),
            digest=digest(secret),
            project=its_project,
            kind=subject.kind,
            title=title,
            created_by=caller,
            expires_at=expires_at,
        )
        session.add(row)
        _record(session, row, caller, "shared")
        session.flush()
        return _describe(row), secret


def of_project(database: Database, project: str) -> list[ShareLink]:
    """Lists the newest first, and those that have ended last."""
    with database.reading() as session:
        its = select(ShareLinkRow).where(ShareLinkRow.project_id == projects.find(session, project).id)
        links = map(_describe, session.scalars(its.order_by(ShareLinkRow.created_at.desc())))
        return sorted(links, key=lambda link: link.status in ("expired", "revoked"))


def revoke(database: Database, project: str, link_id: str, caller: str) -> None:
    with database.transaction() as session:
        row = session.get(ShareLinkRow, link_id)
        if row is None or row.project_id != projects.find(session, project).id:
            raise NotFoundError(f"{project} has no share link with the id {link_id!r}.")
        if not row.revoked_at:
            row.revoked_at = now()
            _record(session, row, caller, "revoked_link")


def opened_by(database: Database, secret: str) -> ShareLink | None:
    """Returns the link with that secret, if it works."""
    with database.reading() as session:
        row = session.scalar(select(ShareLinkRow).where(ShareLinkRow.digest == digest(secret)))
        return _describe(row) if row and _status(row) == "active" else None


def allow(session: Session, project: ProjectRow, is_allowed: bool | None, admin: str) -> None:
    """Turns the project's links on or off. None leaves them as they are."""
    if is_allowed not in (None, project.share_links):
        project.share_links = not project.share_links
        audit_log.record(session, project.id, admin, "allowed_links" if is_allowed else "forbade_links", None)


def prepare_for_merge(session: Session, source: ProjectRow) -> None:
    """Revokes the links of a project that has turned them off, since the other project may allow them."""
    if not source.share_links:
        live = update(ShareLinkRow).filter_by(project_id=source.id, revoked_at=None)
        session.execute(live.values(revoked_at=now()))


def follow_series(session: Session, new_ids: Mapping[str, str]) -> None:
    """A series' id is the hash of its name, so a link that kept it would show that name's next history."""
    linked = select(ShareLinkRow.series).where(ShareLinkRow.series.is_not(None))
    connection = session.connection()
    if moves := [
        {"old": old, "new": new_ids[old]} for old in new_ids.keys() & set(connection.scalars(linked))
    ]:
        moving = update(ShareLinkRow).where(ShareLinkRow.series == bindparam("old"))
        connection.execute(moving.values(series=bindparam("new")), moves)


def _record(
    session: Session, row: ShareLinkRow, caller: str, kind: Literal["shared", "revoked_link"]
) -> None:
    audit_log.record(session, row.project.id, caller, kind, None, f"The {row.kind} {row.title}")


def _status(row: ShareLinkRow) -> str:
    if row.revoked_at:
        return "revoked"
    if row.expires_at and row.expires_at <= now():
        return "expired"
    return "active" if row.project.share_links else "off"


def _describe(row: ShareLinkRow) -> ShareLink:
    derived = {"project": row.project.name, "subject": row.to_document(Subject), "status": _status(row)}
    return row.to_document(ShareLink, **derived, url=None)
