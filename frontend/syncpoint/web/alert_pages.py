"""Shows the list of alerts, and one alert with its evidence."""

from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Query, Response

from syncpoint.api import alerts as alert_routes
from syncpoint.api import exports
from syncpoint.api.context import CurrentRequest, FormText, RowId
from syncpoint.api.rules import allow
from syncpoint.contract.alerts import UNRESOLVED, AlertStatus, AlertUpdate
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.jobs import code_changes, reading, stored_comparisons
from syncpoint.store import projects
from syncpoint.trends import (
    alert_groups,
    alerts,
    analysis,
    bisections,
    chart,
    confirmation,
    explanation,
    history,
    triage,
)
from syncpoint.web.figures import trend
from syncpoint.web.rendering import by_field, link, redirect, render

router = APIRouter()

Tab = Literal["open", "recovered", "expected", "false", "improved", "muted", "withdrawn"]

_COMMITS_PER_PAGE = 20
_CATCH_UP_SECONDS = 0.3
_POINTS_AROUND = 40
_LISTED_BISECTIONS = 10


@router.get("/alerts", dependencies=[allow("viewer")])
def alert_list(
    request: CurrentRequest,
    project: str | None = None,
    status: Tab = "open",
    page: Annotated[int, Query(ge=1, le=1_000_000)] = 1,
    export: exports.Export = None,
) -> Response:
    database = request.database
    analysis.catch_up(database, project, _CATCH_UP_SECONDS)
    statuses: list[AlertStatus] = list(UNRESOLVED) if status == "open" else [status]
    if export:
        return alert_routes.download(database, export, project, history.Filters(), statuses)
    found = alert_groups.page(database, project, statuses, (page - 1) * _COMMITS_PER_PAGE, _COMMITS_PER_PAGE)
    return render(
        request,
        "alerts.html",
        groups=found.shown,
        previous=page - 1,
        next=page + 1 if found.total > page * _COMMITS_PER_PAGE else None,
        project=project,
        projects=projects.described(database),
        status=status,
        tabs=get_args(Tab),
        bisections=bisections.latest(database, project, _LISTED_BISECTIONS) if project else [],
    )


@router.get("/alerts/{alert_id}", dependencies=[allow("viewer")])
def alert_page(request: CurrentRequest, alert_id: RowId) -> Response:
    return _page(request, alert_id, "", {})


@router.post("/alerts/{alert_id}", dependencies=[allow("submitter")])
def update_alert(
    request: CurrentRequest,
    alert_id: RowId,
    status: FormText = "",
    comment: FormText = "",
    whole_group: FormText = "",
) -> Response:
    if not (status or comment.strip()):
        return _page(request, alert_id, comment, {"comment": "Write a comment first."})
    try:
        fields = {
            "status": status or None,
            "comment": comment.strip() or None,
            "whole_group": bool(whole_group),
        }
        triage.update(request.database, alert_id, validate(AlertUpdate, fields), request.caller.name)
    except InvalidInputError as error:
        return _page(request, alert_id, comment, by_field(error))
    return redirect(f"{link('alerts', alert_id)}#triage")


@router.post("/alerts/{alert_id}/confirm", dependencies=[allow("submitter")])
def confirm_alert(request: CurrentRequest, alert_id: RowId) -> Response:
    confirmation.start(request.database, alert_id, request.caller.name)
    return redirect(link("alerts", alert_id))


def _page(request: CurrentRequest, alert_id: int, comment: str, errors: dict[str, str]) -> Response:
    database = request.database
    confirmation.record_verdicts(database)
    alert = alerts.find(database, alert_id)
    line = chart.around(chart.line(database, alert.series, alert.metric, None, None), alert, _POINTS_AROUND)
    sides = explanation.sides(database, alert.series, alert.previous_job, alert.job)
    with database.reading() as session:
        bisect_command = bisections.command_for(session, alert_id)
    return render(
        request,
        "alert.html",
        bisect_command=bisect_command,
        alert=alert,
        others=[other for other in alerts.of_group(database, alert_id) if other.id != alert_id],
        project=projects.describe(database, alert.project),
        line=line,
        figure=trend.figure([line], [""], "commit"),
        sides=sides,
        may_confirm=sides and code_changes.are_stored(*sides),
        activity=alert.confirmation and reading.summary(database, alert.confirmation.job).progress.message,
        compared=sides and stored_comparisons.compare(*sides),
        edits=sides and code_changes.between(database, *sides),
        form={"comment": comment},
        errors=errors,
    )
