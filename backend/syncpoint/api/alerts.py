"""Routes for alerts, and for muting a benchmark."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from syncpoint.api import exports
from syncpoint.api.context import CurrentRequest, RawBody, RowId
from syncpoint.api.history import Cursor, FilterQuery
from syncpoint.api.openapi import json_body
from syncpoint.api.rules import allow
from syncpoint.contract.alerts import Alert, AlertDetail, AlertStatus, AlertUpdate
from syncpoint.contract.history import Mute
from syncpoint.contract.job import Page
from syncpoint.contract.parsing import parse
from syncpoint.store.database import Database
from syncpoint.trends import alerts, analysis, confirmation, history, triage

router = APIRouter(prefix="/api/v1", tags=["alerts"])

Statuses = Annotated[list[AlertStatus] | None, Query()]

_NESTED = {
    "explanation": ("cause", "summary"),
    "confirmation": ("verdict", "message"),
    "bisection": ("message",),
}
_COLUMNS = [name for name in Alert.model_fields if name not in _NESTED]
_COLUMNS += [f"{name}.{part}" for name, parts in _NESTED.items() for part in parts]
# A script that has just sent points expects their alerts.
_CATCH_UP_SECONDS = 5
_MAX_PAGE_SIZE = 1_000


@router.get(
    "/projects/{project}/alerts", dependencies=[allow("viewer", "project")], response_model=Page[Alert]
)
def list_alerts(
    request: CurrentRequest,
    project: str,
    filters: FilterQuery,
    status: Statuses = None,
    cursor: Cursor = None,
    limit: Annotated[int, Query(ge=1, le=_MAX_PAGE_SIZE)] = 100,
    export: exports.Export = None,
) -> Page[Alert] | Response:
    """Lists a project's alerts, newest commit first.

    Those that are `improved`, `withdrawn` or `muted` are listed only if `status` asks for them.
    """
    analysis.catch_up(request.database, project, _CATCH_UP_SECONDS)
    if export:
        return download(request.database, export, project, filters, status or [])
    return alerts.page(request.database, project, filters, status or [], cursor, limit)


@router.get("/alerts/{alert_id}", dependencies=[allow("viewer", "alert")])
def get_alert(request: CurrentRequest, alert_id: RowId) -> AlertDetail:
    """The alert, with its remarks."""
    confirmation.record_verdicts(request.database)
    return alerts.find(request.database, alert_id)


@router.patch(
    "/alerts/{alert_id}", dependencies=[allow("submitter", "alert")], openapi_extra=json_body(AlertUpdate)
)
def update_alert(request: CurrentRequest, alert_id: RowId, body: RawBody) -> AlertDetail:
    """Sets the alert's `status`, or adds a `comment`. `whole_group` does so for its commit's others too."""
    triage.update(request.database, alert_id, parse(AlertUpdate, body), request.caller.name)
    return alerts.find(request.database, alert_id)


@router.post("/alerts/{alert_id}/confirm", dependencies=[allow("submitter", "alert")], status_code=202)
def confirm_alert(request: CurrentRequest, alert_id: RowId) -> AlertDetail:
    """Starts a job that compares the code from both sides of the step, to test its cause."""
    confirmation.start(request.database, alert_id, request.caller.name)
    return alerts.find(request.database, alert_id)


@router.get("/projects/{project}/mutes", dependencies=[allow("viewer", "project")])
def list_mutes(request: CurrentRequest, project: str) -> Page[str]:
    """Lists the names of the muted benchmarks."""
    return Page(items=triage.muted(request.database, project), next=None)


@router.post(
    "/projects/{project}/mutes", dependencies=[allow("submitter", "project")], openapi_extra=json_body(Mute)
)
def set_mute(request: CurrentRequest, project: str, body: RawBody) -> Page[str]:
    """Mutes a benchmark's alerts, or with `muted: false` undoes that."""
    triage.mute(request.database, project, parse(Mute, body), request.caller.name)
    return list_mutes(request, project)


def download(
    database: Database,
    file_format: exports.Format,
    project: str | None,
    filters: history.Filters,
    statuses: list[AlertStatus],
) -> Response:
    items = exports.every_item(
        lambda cursor: alerts.page(database, project, filters, statuses, cursor, _MAX_PAGE_SIZE)
    )
    return exports.download(file_format, f"{project or 'all'}-alerts", _COLUMNS, items)
