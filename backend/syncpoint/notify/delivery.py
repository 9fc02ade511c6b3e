"""Signs and sends notifications, and retries until the receiver accepts them."""

import base64
import hmac
import json
import logging
import secrets
import threading
import time
from datetime import timedelta

import httpx2
from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session

from syncpoint.notify import replies
from syncpoint.notify.messages import Body
from syncpoint.notify.replies import Reply
from syncpoint.store.database import Database, changed_rows
from syncpoint.store.tables import DeliveryRow, WebhookRow, now
from syncpoint.store.tables.webhooks import FAILED_AS_DISABLED

_log = logging.getLogger(__name__)

SECRET_PREFIX = "whsec_"
RETRY_SECONDS = (2, 30, 120, 600, 3_600, 3 * 3_600, 8 * 3_600, 12 * 3_600)

_TIMEOUT_SECONDS = 10
# If a server stops while it is sending, another attempt follows after this.
_LEASE = timedelta(minutes=2)
_KEPT_FOR = timedelta(days=30)
# One message's later retries are hours apart, and new messages should not wait that long unless asked to.
_LONGEST_DEFAULT_PAUSE = timedelta(minutes=1)


def enqueue(session: Session, webhook: WebhookRow, body: Body) -> None:
    """Queues a message. For a disabled webhook it is recorded as failed, so an admin sees what was missed."""
    session.execute(
        delete(DeliveryRow).where(
            DeliveryRow.webhook_id == webhook.id, DeliveryRow.created_at < now() - _KEPT_FOR
        )
    )
    state = FAILED_AS_DISABLED if webhook.disabled_at else {"due_at": now()}
    session.add(
        DeliveryRow(id=f"msg_{secrets.token_hex(12)}", webhook_id=webhook.id, body=json.dumps(body), **state)
    )


def signed_headers(secret: str, delivery_id: str, body: str) -> dict[str, str]:
    """Returns the headers of the Standard Webhooks specification, so that its libraries can verify them."""
    timestamp, key = str(int(time.time())), base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    digest = hmac.digest(key, f"{delivery_id}.{timestamp}.{body}".encode(), "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": delivery_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


class WebhookSender:
    """Sends due messages. Each webhook gets its own thread, so a slow receiver delays no other."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads: dict[str, threading.Thread] = {}

    def dispatch(self) -> None:
        self._threads = {name: thread for name, thread in self._threads.items() if thread.is_alive()}
        with self._database.transaction() as session:
            with_due_messages = set(session.scalars(select(DeliveryRow.webhook_id).where(_is_due())))
        for webhook_id in with_due_messages - self._threads.keys():
            self._threads[webhook_id] = threading.Thread(target=self._deliver, args=[webhook_id], daemon=True)
            self._threads[webhook_id].start()

    def _deliver(self, webhook_id: str) -> None:
        while claimed := self._claim(webhook_id):
            webhook, delivery = claimed
            reply = _send(webhook, delivery)
            with self._database.transaction() as session:
                _record(session, delivery, reply)
            if reply.problem:
                outcome = " The webhook is now disabled." if reply.is_gone else ""
                _log.warning("webhook %s: %s%s", webhook_id, reply.problem, outcome)

    def _claim(self, webhook_id: str) -> tuple[WebhookRow, DeliveryRow] | None:
        with self._database.transaction() as session:
            is_due = (DeliveryRow.webhook_id == webhook_id) & _is_due()
            delivery = session.scalar(
                select(DeliveryRow).where(is_due).order_by(DeliveryRow.created_at).limit(1)
            )
            if delivery is None:
                return None
            claim = update(DeliveryRow).where(DeliveryRow.id == delivery.id, is_due)
            if not changed_rows(
                session, claim.values(attempts=DeliveryRow.attempts + 1, due_at=now() + _LEASE)
            ):
                return None
            return session.get_one(WebhookRow, webhook_id), delivery


def _is_due() -> ColumnElement[bool]:
    listening = select(WebhookRow.id).where(
        WebhookRow.disabled_at.is_(None),
        WebhookRow.paused_until.is_(None) | (WebhookRow.paused_until <= now()),
    )
    return (DeliveryRow.due_at <= now()) & DeliveryRow.webhook_id.in_(listening)


def _record(session: Session, delivery: DeliveryRow, reply: Reply) -> None:
    """Stores an attempt's outcome, schedules the retry, and pauses or disables the webhook if asked to."""
    # Locked, since another server may be recording another of its messages.
    webhook = session.get(WebhookRow, delivery.webhook_id, with_for_update={"key_share": True})
    if webhook is None:
        return
    answered = now()
    backoff = timedelta(seconds=RETRY_SECONDS[min(delivery.attempts, len(RETRY_SECONDS) - 1)])
    if reply.retry_after is not None:
        # Later messages wait for this one's next try where they can, and so keep their order.
        until = answered + max(reply.retry_after, min(backoff, _LONGEST_DEFAULT_PAUSE))
        webhook.paused_until = max(until, webhook.paused_until or until)
    if reply.is_gone:
        webhook.disabled_at, webhook.paused_until = answered, None
        waiting = (DeliveryRow.webhook_id == webhook.id) & DeliveryRow.due_at.is_not(None)
        session.execute(update(DeliveryRow).where(waiting).values(FAILED_AS_DISABLED))
    is_retried = reply.problem and delivery.attempts < len(RETRY_SECONDS) and not webhook.disabled_at
    due_at = answered + backoff if is_retried else None
    attempted = update(DeliveryRow).where(DeliveryRow.id == delivery.id)
    session.execute(attempted.values(delivered=not reply.problem, problem=reply.problem, due_at=due_at))


def _send(webhook: WebhookRow, delivery: DeliveryRow) -> Reply:
    """Posts the message. It never reads the response's body, and follows no redirect."""
    headers = signed_headers(webhook.secret, delivery.id, delivery.body)
    try:
        with httpx2.stream(
            "POST", webhook.url, content=delivery.body, headers=headers, timeout=_TIMEOUT_SECONDS
        ) as response:
            return replies.read(response.status_code, response.headers.get("retry-after", ""), now())
    except httpx2.TimeoutException:
        return Reply(f"The receiver did not answer within {_TIMEOUT_SECONDS} s.")
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        return Reply(f"The receiver could not be reached: {error}")
