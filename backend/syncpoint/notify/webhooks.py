"""Adds, lists, tests and removes a project's webhooks."""

import base64
import secrets
from urllib.parse import urlsplit

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.contract.project import Delivery, NewWebhook, Webhook
from syncpoint.notify import delivery, messages
from syncpoint.store import audit_log, owners, projects
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import DeliveryRow, ProjectRow, WebhookRow, now

_LATEST_DELIVERIES = 5


def add(database: Database, project: str, new: NewWebhook, caller: str | None = None) -> Webhook:
    secret = delivery.SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    with database.transaction() as session:
        owners.require(session, caller, "admin")
        own = {"id": secrets.token_hex(8), "secret": secret, "created_by": caller}
        row = WebhookRow(**own, project_id=projects.find(session, project).id, **new.model_dump())
        session.add(row)
        return _describe(session, row).model_copy(update={"secret": secret})


def of_project(database: Database, project: str) -> list[Webhook]:
    with database.transaction() as session:
        query = select(WebhookRow).where(WebhookRow.project_id == projects.find(session, project).id)
        return [_describe(session, row) for row in session.scalars(query.order_by(WebhookRow.created_at))]


def remove(database: Database, project: str, webhook_id: str) -> None:
    with database.transaction() as session:
        session.delete(_find(session, project, webhook_id))


def send_test(database: Database, project: str, webhook_id: str) -> Webhook:
    with database.transaction() as session:
        row = _find(session, project, webhook_id)
        delivery.enqueue(session, row, messages.test(row.format, project))
        return _describe(session, row)


def enable(database: Database, project: str, webhook_id: str, caller: str | None = None) -> Webhook:
    """Undoes a stop or a receiver's 410, or ends a pause. Failed messages are not sent again.

    The caller becomes the owner of one that was disabled, since its former owner may have left.
    """
    with database.transaction() as session:
        owners.require(session, caller, "admin")
        row = _find(session, project, webhook_id)
        if row.disabled_at and caller and caller != row.created_by:
            detail = f"{row.created_by or 'An unknown owner'} to {caller}: a webhook"
            audit_log.record(session, row.project_id, caller, "handed_over", None, detail)
            row.created_by = caller
        row.disabled_at = row.paused_until = row.stopped_because = None
        return _describe(session, row)


def projects_with_disabled(database: Database) -> list[str]:
    query = select(ProjectRow.name).join(WebhookRow).where(WebhookRow.disabled_at.is_not(None))
    with database.reading() as session:
        return sorted(session.scalars(query.distinct()))


def _find(session: Session, project: str, webhook_id: str) -> WebhookRow:
    row = session.get(WebhookRow, webhook_id)
    if row is None or row.project_id != projects.find(session, project).id:
        raise NotFoundError(f"{project} has no webhook with the id {webhook_id!r}.")
    return row


def _describe(session: Session, row: WebhookRow) -> Webhook:
    latest = (
        select(DeliveryRow).where(DeliveryRow.webhook_id == row.id).order_by(DeliveryRow.created_at.desc())
    )
    return row.to_document(
        Webhook,
        host=urlsplit(row.url).netloc.rpartition("@")[2],
        # Only the response that created the webhook shows it.
        secret=None,
        paused_until=row.paused_until if row.paused_until and row.paused_until > now() else None,
        deliveries=[
            one.to_document(
                Delivery, status="delivered" if one.delivered else "pending" if one.due_at else "failed"
            )
            for one in session.scalars(latest.limit(_LATEST_DELIVERIES))
        ],
    )
