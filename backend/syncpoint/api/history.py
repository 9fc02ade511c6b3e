"""/api/v1/projects/{project}/history"""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.exceptions import RequestValidationError

from syncpoint.api.context import CurrentService
from syncpoint.contract.fields import canonical_json
from syncpoint.contract.history import HistoryItem
from syncpoint.contract.job import Page
from syncpoint.trends import history

router = APIRouter(prefix="/api/v1/projects", tags=["history"])


@router.get("/{project}/history")
def get_history(
    service: CurrentService,
    project: str,
    series: str | None = None,
    benchmark: str | None = None,
    params: Annotated[str | None, Query(description='All of the parameters, as JSON: {"n": 1024}')] = None,
    device: str | None = None,
    branch: str | None = None,
    metric: str | None = None,
    cursor: Annotated[str | None, Query(pattern=history.CURSOR_PATTERN)] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1_000,
) -> Page[HistoryItem]:
    filters = history.Filters(
        series, benchmark, None if params is None else _object(params), device, branch, metric
    )
    return history.page(service.database, project, filters, cursor, limit)


def _object(text: str) -> dict[str, Any]:
    try:
        params = json.loads(text)
        canonical_json(params)
    except (ValueError, RecursionError):
        params = None
    if not isinstance(params, dict):
        message = 'should be a JSON object, such as {"n": 1024}'
        raise RequestValidationError([{"type": "value_error", "loc": ("query", "params"), "msg": message}])
    return params
