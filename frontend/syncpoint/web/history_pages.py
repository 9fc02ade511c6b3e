"""The benchmarks that have results, and one series' history."""

from fastapi import APIRouter, Request, Response

from syncpoint.api.context import CurrentService
from syncpoint.store import projects
from syncpoint.trends import history, series
from syncpoint.web.examples import EXAMPLES
from syncpoint.web.figures import trend
from syncpoint.web.rendering import render

router = APIRouter()

_MOST_POINTS = 1_000


@router.get("/")
def home(request: Request, service: CurrentService) -> Response:
    standings = {name: series.standings(service.database, name) for name in projects.names(service.database)}
    return render(request, "benchmarks.html", standings=standings, project=None, examples=EXAMPLES)


@router.get("/projects/{project}")
def project_page(request: Request, service: CurrentService, project: str) -> Response:
    standings = {project: series.standings(service.database, project)}
    return render(request, "benchmarks.html", standings=standings, project=project, examples=EXAMPLES)


@router.get("/series/{series_id}")
def history_page(request: Request, service: CurrentService, series_id: str, metric: str = "") -> Response:
    found, metrics = series.find(service.database, series_id)
    if metric not in metrics:
        # `busy` repeats far better than `wall`, so a step in it means more.
        metric = "busy" if "busy" in metrics else "wall"
    points = history.latest(service.database, series_id, metric, _MOST_POINTS)
    return render(
        request,
        "history.html",
        series=found,
        metrics=metrics,
        metric=metric,
        points=points,
        is_cut=len(points) == _MOST_POINTS,
        figure=trend.figure(points),
        siblings=series.standings(service.database, found.project, found.benchmark),
    )
