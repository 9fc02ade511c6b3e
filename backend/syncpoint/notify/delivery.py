"""Signs and sends notifications, and tries again until the receiver takes them."""

import base64
import hmac
import json
import logging
import secrets
import threading
import time
from datetime import timedelta

import httpx2
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from syncpoint.notify.messages import Body
from syncpoint.store.database import Database, changed_rows
from syncpoint.store.tables import DeliveryRow, WebhookRow, now

_log = logging.getLogger(__name__)

SECRET_PREFIX = "whsec_"
RETRY_SECONDS = (2, 30, 120, 600, 3_600, 3 * 3_600, 8 * 3_600, 12 * 3_600)

_TIMEOUT_SECONDS = 10
# If a server stops while it is sending, another attempt follows after this.
_LEASE = timedelta(minutes=2)
_KEPT_FOR = timedelta(days=30)


def enqueue(session: Session, webhook: WebhookRow, body: Body) -> None:
    session.execute(
        delete(DeliveryRow).where(
            DeliveryRow.webhook_id == webhook.id, DeliveryRow.created_at < now() - _KEPT_FOR
        )
    )
    session.add(
        DeliveryRow(
            id=f"msg_{secrets.token_hex(12)}", webhook_id=webhook.id, body=json.dumps(body), due_at=now()
        )
    )


def signed_headers(secret: str, delivery_id: str, body: str) -> dict[str, str]:
    """As the Standard Webhooks specification has them, so that its libraries can verify them."""
    timestamp, key = str(int(time.time())), base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    digest = hmac.digest(key, f"{delivery_id}.{timestamp}.{body}".encode(), "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": delivery_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


class Courier:
    """Each webhook gets a thread while it has mail, so a slow receiver holds up only its own."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads: dict[str, threading.Thread] = {}

    def dispatch(self) -> None:
        self._threads = {name: thread for name, thread in self._threads.items() if thread.is_alive()}
        with self._database.transaction() as session:
            with_mail = set(
                session.scalars(select(DeliveryRow.webhook_id).where(DeliveryRow.due_at <= now()))
            )
        for webhook_id in with_mail - self._threads.keys():
            self._threads[webhook_id] = threading.Thread(target=self._deliver, args=[webhook_id], daemon=True)
            self._threads[webhook_id].start()

    def _deliver(self, webhook_id: str) -> None:
        while claimed := self._claim(webhook_id):
            webhook, delivery = claimed
            problem = _send(webhook, delivery)
            pauses = RETRY_SECONDS[delivery.attempts :]
            due_at = now() + timedelta(seconds=pauses[0]) if problem and pauses else None
            with self._database.transaction() as session:
                its = update(DeliveryRow).where(DeliveryRow.id == delivery.id)
                session.execute(its.values(delivered=not problem, problem=problem, due_at=due_at))
            if problem:
                _log.warning("webhook %s: %s", webhook_id, problem)

    def _claim(self, webhook_id: str) -> tuple[WebhookRow, DeliveryRow] | None:
        with self._database.transaction() as session:
            is_due = (DeliveryRow.webhook_id == webhook_id) & (DeliveryRow.due_at <= now())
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


def _send(webhook: WebhookRow, delivery: DeliveryRow) -> str | None:
    """Returns what went wrong. The answer's body is never read, and a redirect is not followed."""
    headers = signed_headers(webhook.secret, delivery.id, delivery.body)
    try:
        with httpx2.stream(
            "POST", webhook.url, content=delivery.body, headers=headers, timeout=_TIMEOUT_SECONDS
        ) as response:
            return None if response.is_success else f"The receiver answered {response.status_code}."
    except httpx2.TimeoutException:
        return f"The receiver did not answer within {_TIMEOUT_SECONDS} s."
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        return f"The receiver could not be reached: {error}"
