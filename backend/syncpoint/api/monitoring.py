"""/healthz, /readyz and /metrics"""

from fastapi import APIRouter, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST

from syncpoint.api import metrics
from syncpoint.api.context import CurrentService, answers
from syncpoint.store.schema import is_current

router = APIRouter(tags=["monitoring"])


@router.get("/healthz")
async def health() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
def readiness(service: CurrentService) -> dict[str, str]:
    """The broker does not count, since jobs are taken and run without it."""
    if not is_current(service.database):
        raise HTTPException(
            503, "Another version of Syncpoint has migrated the database. Upgrade this server."
        )
    return {"status": "ready"}


@router.get("/metrics", response_class=Response, responses=answers("text/plain"))
def prometheus_metrics(service: CurrentService) -> Response:
    return Response(metrics.exposition(service.database, service.broker), media_type=CONTENT_TYPE_LATEST)
