"""/healthz, /readyz and /metrics"""

from typing import Any

from fastapi import APIRouter, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST

from syncpoint.api import metrics
from syncpoint.api.context import CurrentService
from syncpoint.api.errors import Error
from syncpoint.store.schema import is_current

router = APIRouter(tags=["monitoring"])

_NEEDS_NO_TOKEN: dict[str, Any] = {"security": []}


@router.get("/healthz", openapi_extra=_NEEDS_NO_TOKEN)
async def health() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz", openapi_extra=_NEEDS_NO_TOKEN, responses={503: {"model": Error}})
def readiness(service: CurrentService) -> dict[str, str]:
    """The broker does not count, since jobs are taken and run without it."""
    if not is_current(service.database):
        raise HTTPException(
            503, "Another version of Syncpoint has migrated the database. Upgrade this server."
        )
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
def prometheus_metrics(service: CurrentService) -> Response:
    return Response(metrics.exposition(service.database, service.broker), media_type=CONTENT_TYPE_LATEST)
