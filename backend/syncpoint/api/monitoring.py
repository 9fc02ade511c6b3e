"""Serves the health checks and the Prometheus metrics."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http import HTTPMethod
from typing import Any, get_args

from fastapi import APIRouter, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from sqlalchemy import func, select
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from syncpoint.api.context import CurrentRequest
from syncpoint.api.openapi import produces
from syncpoint.api.rules import PUBLIC, allow
from syncpoint.contract.job import Status
from syncpoint.contract.workers import WorkerState
from syncpoint.jobs import worker_status
from syncpoint.jobs.broker import Broker
from syncpoint.store.database import Database
from syncpoint.store.schema import is_current
from syncpoint.store.tables import AlertRow, DeliveryRow, JobRow, WebhookRow, now

router = APIRouter(tags=["monitoring"])

_REQUESTS = Histogram(
    "syncpoint_request_seconds",
    "Time to answer a request.",
    ("method", "route", "status"),
    buckets=(0.01, 0.05, 0.2, 0.5, 2, 10),
)


@router.get("/healthz", dependencies=[PUBLIC])
async def health() -> dict[str, str]:
    """Answers as long as the server runs."""
    return {"status": "ok"}


@router.get("/readyz", dependencies=[PUBLIC])
def readiness(request: CurrentRequest) -> dict[str, str]:
    """Checks the database. It ignores the broker, since jobs still run without one."""
    if not is_current(request.database):
        raise HTTPException(
            503, "Another version of Syncpoint has migrated the database. Upgrade this server."
        )
    return {"status": "ready"}


@router.get(
    "/metrics", dependencies=[allow("viewer")], response_class=Response, responses=produces("text/plain")
)
def prometheus_metrics(request: CurrentRequest) -> Response:
    """Serves the metrics in Prometheus's text format."""
    text = generate_latest(REGISTRY) + generate_latest(
        _DatabaseCollector(request.database, request.service.broker)
    )
    return Response(text, media_type=CONTENT_TYPE_LATEST)


class RequestTimer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 500

        async def send_and_record(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_record)
        finally:
            # Nothing that a client chooses becomes a label, or their number would have no bound.
            method = scope["method"] if scope.get("method") in HTTPMethod.__members__ else "other"
            route = getattr(scope.get("route"), "path", "none")
            _REQUESTS.labels(method, route, status).observe(time.perf_counter() - began)


@dataclass(frozen=True)
class _DatabaseCollector:
    """Reads the metrics that are the same on every server."""

    database: Database
    broker: Broker

    def collect(self) -> Iterator[Metric]:
        with self.database.reading() as session:
            by_status = session.execute(select(JobRow.status, func.count()).group_by(JobRow.status))
            jobs = {(status,): 0 for status in get_args(Status)} | {(status,): n for status, n in by_status}
            lost = session.scalar(select(func.sum(JobRow.workers_lost)))
            alerts = session.scalar(
                select(func.count()).where(AlertRow.status == "open", AlertRow.is_regression)
            )
            undelivered = session.scalar(
                select(func.count()).where(DeliveryRow.due_at.is_not(None), DeliveryRow.problem.is_not(None))
            )
            disabled = session.scalar(select(func.count(WebhookRow.disabled_at)))
        demands, workers = worker_status.demands(self.database), worker_status.all_workers(self.database)
        states = Counter({(one.device, state): 0 for one in workers for state in get_args(WorkerState)})
        states.update((one.device, one.state) for one in workers)
        waited = (now() - demands[0].waiting_since).total_seconds() if demands else 0

        yield _by_labels("syncpoint_jobs", "Jobs in each state.", ["status"], jobs)
        yield _by_labels("syncpoint_workers", "Workers in each state.", ["device", "state"], states)
        yield CounterMetricFamily(
            "syncpoint_lost_attempts", "Attempts whose worker went silent or broke.", lost or 0
        )
        for name, meaning, value in (
            ("queue_wait_seconds", "How long ago the oldest queued job was submitted.", waited),
            (
                "jobs_without_worker",
                "Queued jobs that no live worker can take.",
                sum(one.jobs for one in demands if not one.suited),
            ),
            ("open_regressions", "Alerts of regressions that nobody has answered.", alerts or 0),
            ("failing_notifications", "Notifications that wait for another try.", undelivered or 0),
            ("disabled_webhooks", "Webhooks whose receiver answered 410 Gone.", disabled or 0),
            ("broker_up", "Whether this server reaches the broker.", self.broker.is_answering()),
        ):
            yield GaugeMetricFamily(f"syncpoint_{name}", meaning, value)


def _by_labels(name: str, meaning: str, labels: list[str], values: Mapping[Any, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
