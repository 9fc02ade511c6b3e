"""Shows one series' history, with others overlaid."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Response
from pydantic import BaseModel, Field

from syncpoint.api import exports
from syncpoint.api.context import CurrentRequest, FormText, RowId
from syncpoint.api.rules import allow
from syncpoint.contract.fields import Moment
from syncpoint.contract.history import HistoryItem, Mute, Period
from syncpoint.contract.parsing import validate
from syncpoint.report import history as words
from syncpoint.report import long_names
from syncpoint.store import projects
from syncpoint.store.tables import now
from syncpoint.trends import (
    analysis,
    chart,
    dashboard,
    history,
    notes,
    period_change,
    series,
    suggested_joins,
    triage,
)
from syncpoint.web.figures import trend
from syncpoint.web.rendering import link, on_this_site, redirect, render

router = APIRouter()

_CATCH_UP_SECONDS = 1
_ROWS = 25
# It fits a phone.
_LONGEST_LEGEND = 44


class _HistoryQuery(BaseModel):
    metric: str = ""
    x: Literal["commit", "date"] = "commit"
    period: Period = "all"
    # These override the period.
    since: Moment | None = None
    until: Moment | None = None
    overlay: list[str] = []
    page: Annotated[int, Field(ge=1)] = 1
    export: exports.Format | None = None


@router.get("/series/{series_id}", dependencies=[allow("viewer")])
def history_page(
    request: CurrentRequest, series_id: str, view: Annotated[_HistoryQuery, Query()]
) -> Response:
    database = request.database
    analysis.catch_up(database, None, _CATCH_UP_SECONDS, series_id)
    found, metrics, headline = series.find(database, series_id)
    metric = view.metric if view.metric in metrics else headline
    since = view.since or (None if view.until else period_change.start_of(view.period, now()))
    related = series.related(database, found, metric)
    overlaid = [other.id for other in related if other.id in view.overlay][: trend.MOST_LINES - 1]
    if view.export:
        points = [
            point
            for shown in (series_id, *overlaid)
            for trend_id in history.trend_ids(database, found.project, history.Filters(shown, metric=metric))
            for point in history.of_trend(database, trend_id, since, view.until)
        ]
        columns = list(HistoryItem.model_fields)
        return exports.download(view.export, f"{found.project}-{metric}", columns, exports.documents(points))
    lines = [chart.line(database, shown, metric, since, view.until) for shown in (series_id, *overlaid)]
    line, newest_first = lines[0], lines[0].points[::-1]
    names = words.distinguishing([found, *related])
    standing = dashboard.of_series(database, series_id, metric, view.period).standing
    main = standing if metric == headline else dashboard.of_series(database, series_id, None, "all").standing
    joins = suggested_joins.of_project(database, found.project)
    return render(
        request,
        "history.html",
        series=found,
        settings=series.settings_of(found),
        project=projects.describe(database, found.project),
        standing=standing,
        lapse=words.lapse(standing, main) if found.kind != "imported" else None,
        suggested_joins=[one for one in joins if found.benchmark in (one.old, one.new)],
        metrics=metrics,
        metric=metric,
        view=view,
        line=line,
        figure=trend.figure(
            lines, long_names.distinct([names[one.series.id] for one in lines], _LONGEST_LEGEND), view.x
        ),
        is_thinned=any(len(one.points) > trend.MOST_POINTS for one in lines),
        related=related,
        names=names,
        overlaid=overlaid,
        most_overlaid=trend.MOST_LINES - 1,
        rows=newest_first[(view.page - 1) * _ROWS : view.page * _ROWS],
        has_older=len(newest_first) > view.page * _ROWS,
        base_url=str(request.base_url).rstrip("/"),
    )


@router.post("/projects/{project}/mute", dependencies=[allow("submitter")])
def mute(
    request: CurrentRequest,
    project: str,
    benchmark: FormText,
    muted: Annotated[bool, Form()],
    back: FormText = "",
) -> Response:
    requested = validate(Mute, {"benchmark": benchmark, "muted": muted})
    triage.mute(request.database, project, requested, request.caller.name)
    return redirect(on_this_site(back, link("projects", project)))


@router.post("/projects/{project}/notes/{note_id}/remove", dependencies=[allow("submitter")])
def remove_note(request: CurrentRequest, project: str, note_id: RowId, back: FormText = "") -> Response:
    notes.remove(request.database, project, note_id, request.caller.name)
    return redirect(on_this_site(back, link("projects", project)))
