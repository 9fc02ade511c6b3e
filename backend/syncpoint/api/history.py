"""Routes that add, list, exclude and restore a project's points."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from syncpoint.api import exports
from syncpoint.api.context import CurrentRequest, RawBody, RowId
from syncpoint.api.openapi import json_body
from syncpoint.api.rules import allow
from syncpoint.contract.fields import canonical_json
from syncpoint.contract.history import Exclusion, HistoryItem, PointDetail
from syncpoint.contract.job import Page
from syncpoint.contract.parsing import checked_project, invalid, parse, parse_points
from syncpoint.contract.points import NewPoints, Stored
from syncpoint.trends import history, ingestion, pagination, triage

router = APIRouter(prefix="/api/v1", tags=["history"])


async def _filters(
    series: str | None = None,
    benchmark: str | None = None,
    params: Annotated[str | None, Query(description='All of the parameters, as JSON: {"n": 1024}')] = None,
    device: str | None = None,
    branch: str | None = None,
    metric: str | None = None,
) -> history.Filters:
    return history.Filters(
        series, benchmark, None if params is None else _object(params), device, branch, metric
    )


FilterQuery = Annotated[history.Filters, Depends(_filters)]
Cursor = Annotated[str | None, Query(pattern=pagination.CURSOR_PATTERN)]


@router.get(
    "/projects/{project}/history", dependencies=[allow("viewer", "project")], response_model=Page[HistoryItem]
)
def get_history(
    request: CurrentRequest,
    project: str,
    filters: FilterQuery,
    excluded: Annotated[bool, Query(description="Whether to list excluded points too")] = False,
    cursor: Cursor = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1_000,
    export: exports.Export = None,
) -> Page[HistoryItem] | Response:
    """Lists the points that fit the filters, oldest commit first."""
    if not export:
        return history.page(request.database, project, filters, cursor, limit, excluded)
    # Trend by trend, since sorting a whole project by time for each page would take hours.
    each = (
        history.of_trend(request.database, trend_id)
        for trend_id in history.trend_ids(request.database, project, filters)
    )
    items = exports.documents(one for its in each for one in its if excluded or not one.excluded)
    return exports.download(export, f"{project}-history", list(HistoryItem.model_fields), items)


@router.post(
    "/projects/{project}/points",
    dependencies=[allow("submitter", "project", creates_project=True)],
    openapi_extra=json_body(NewPoints),
)
def add_points(request: CurrentRequest, project: str, body: RawBody) -> Stored:
    """Stores a batch of points, whole or not at all. It is listed with the imports, and can be undone."""
    name, author = checked_project(project), request.caller.name
    with request.service.documents.turn(len(body)):
        submitter, given = parse_points(body)
        points = ingestion.packed(given)
    return ingestion.add_packed(request.database, name, points, submitter or author, author)


@router.get("/points/{point_id}", dependencies=[allow("viewer", "point")])
def get_point(request: CurrentRequest, point_id: RowId) -> PointDetail:
    """The point, with its runs."""
    return history.point(request.database, point_id)


@router.post(
    "/points/{point_id}/exclude",
    dependencies=[allow("submitter", "point")],
    openapi_extra=json_body(Exclusion, is_required=False),
)
def exclude_point(request: CurrentRequest, point_id: RowId, body: RawBody) -> PointDetail:
    """Leaves the point, or one `run` of it, out of all its series' metrics and alerts."""
    run = parse(Exclusion, body or b"{}").run
    return triage.set_excluded(request.database, point_id, True, run, request.caller.name)


@router.post(
    "/points/{point_id}/restore",
    dependencies=[allow("submitter", "point")],
    openapi_extra=json_body(Exclusion, is_required=False),
)
def restore_point(request: CurrentRequest, point_id: RowId, body: RawBody) -> PointDetail:
    """Lets an excluded point, or one `run` of it, count again."""
    run = parse(Exclusion, body or b"{}").run
    return triage.set_excluded(request.database, point_id, False, run, request.caller.name)


def _object(text: str) -> dict[str, Any]:
    try:
        params = json.loads(text)
        canonical_json(params)
    except (ValueError, RecursionError):
        params = None
    if not isinstance(params, dict):
        raise invalid("params", 'should be a JSON object, such as {"n": 1024}')
    return params
