"""Shows the one thing that a share link names, to someone with no account.

The page has all of its data in it, so a link opens no other route. It uses the templates of a saved file,
which cannot link to the server, and a content policy under which it can request nothing but Plotly's script.
"""

from dataclasses import replace
from typing import Annotated

import anyio
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from syncpoint.access import share_links
from syncpoint.api.context import CurrentRequest
from syncpoint.api.rules import PUBLIC
from syncpoint.contract.history import Period
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.contract.share_links import ShareLink
from syncpoint.jobs import reading, stored_comparisons
from syncpoint.report import history as words
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import now
from syncpoint.trends import analysis, chart, dashboard, period_change, series
from syncpoint.web import assets, job_details, standalone
from syncpoint.web.figures import trend

router = APIRouter()

_HEADERS = {"referrer-policy": "no-referrer", "x-robots-tag": "noindex, nofollow"}
# What a job says of people, of workers and of other jobs.
_WITHHELD = ("submitter", "submitted_by", "cancelled_by", "worker", "parent")
_ROWS = 25
_CATCH_UP_SECONDS = 1
# A link may be posted in public. Its readers take turns, and wait without using the server's threads.
_TURNS = anyio.CapacityLimiter(1)


class _View(BaseModel):
    result: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    metric: str = ""
    period: Period = "all"
    page: Annotated[int, Field(ge=1, lt=2**31)] = 1


@router.get("/shared/{secret}", dependencies=[PUBLIC])
async def shared_page(request: CurrentRequest, secret: str) -> Response:
    query = dict(request.query_params)
    return await anyio.to_thread.run_sync(_response, request.database, secret, query, limiter=_TURNS)


def _response(database: Database, secret: str, query: dict[str, str]) -> Response:
    """Reads the query itself, since the usual error page would send its address on as a Referer."""
    link, status = share_links.opened_by(database, secret), 200
    try:
        if link is None:
            raise NotFoundError
        show = {"job": _job, "comparison": _comparison, "history": _history}[link.kind]
        title, content = link.title, show(database, link, validate(_View, query))
    except (NotFoundError, InvalidInputError):
        # One answer for every cause, since an error's own message may name what the link did not show.
        title, content, status = "Not found", standalone.render("shared_missing.html"), 404
    page, policy = standalone.served_page(title, content, assets.url("plotly.min.js"))
    return HTMLResponse(page, status, _HEADERS | {"content-security-policy": policy})


def _job(database: Database, link: ShareLink, view: _View) -> str:
    job = reading.job(database, link.subject.job or "", with_samples=False, with_diagnosis=False)
    _require_in_project(link, job.project)
    position = job_details.first_shown(job) if view.result is None else view.result
    if view.result and view.result >= len(job.results):
        raise NotFoundError
    has_timeline = reading.has_timeline(database, job.id, position)
    return standalone.job_view(
        job.model_copy(update={**dict.fromkeys(_WITHHELD), "siblings": []}),
        position,
        reading.result(database, job.id, position),
        reading.timeline(database, job.id, position) if has_timeline else None,
        lambda other: f"?result={other}",
    )


def _comparison(database: Database, link: ShareLink, view: _View) -> str:
    old = stored_comparisons.find(database, "baseline", link.subject.baseline or "")
    new = stored_comparisons.find(database, "candidate", link.subject.candidate or "")
    _require_in_project(link, old.job.project, new.job.project)
    compared = stored_comparisons.compare(old, new)
    return standalone.render("shared_comparison.html", title=link.title, old=old, new=new, compared=compared)


def _history(database: Database, link: ShareLink, view: _View) -> str:
    found, metrics, headline = series.find(database, link.subject.series or "")
    _require_in_project(link, found.project)
    analysis.catch_up(database, None, _CATCH_UP_SECONDS, found.id)
    metric = next(name for name in (view.metric, link.subject.metric, headline) if name in metrics)
    since = period_change.start_of(view.period, now())
    # Notes name their authors, and may be about the whole project.
    line = replace(chart.line(database, found.id, metric, since, None), notes=[])
    figure = trend.figure([line], [metric], "commit")
    for trace in figure["data"] if figure else ():
        # These name jobs, points and alerts.
        trace.pop("customdata", None)
        trace.pop("ids", None)
    newest_first = line.drawn[::-1]
    standing, main = (
        dashboard.of_series(database, found.id, one, "all").standing for one in (metric, headline)
    )
    return standalone.render(
        "shared_history.html",
        series=found,
        settings=series.settings_of(found),
        standing=standing,
        lapse=found.kind != "imported" and words.lapse(standing, main),
        metrics=metrics,
        metric=metric,
        view=view,
        line=line,
        figure=figure,
        is_thinned=len(line.points) > trend.MOST_POINTS,
        rows=newest_first[(view.page - 1) * _ROWS : view.page * _ROWS],
        has_older=len(newest_first) > view.page * _ROWS,
    )


def _require_in_project(link: ShareLink, *projects: str) -> None:
    """What has moved to another project is no longer covered by the link's."""
    if set(projects) != {link.project}:
        raise NotFoundError
