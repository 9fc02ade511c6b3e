"""Shows the dashboard, for all projects or for one."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from syncpoint.api import exports
from syncpoint.api import projects as project_routes
from syncpoint.api.context import CurrentRequest
from syncpoint.api.rules import allow
from syncpoint.jobs import demo, reading
from syncpoint.notify import webhooks
from syncpoint.store import projects
from syncpoint.trends import analysis, dashboard, deletions, suggested_joins
from syncpoint.web.examples import EXAMPLES
from syncpoint.web.rendering import link, redirect, render

router = APIRouter()

_ROWS = 50
_CATCH_UP_SECONDS = 0.3


class _DashboardQuery(dashboard.View):
    page: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    export: exports.Format | None = None


@router.post("/demo", dependencies=[allow("admin")])
def start_demo(request: CurrentRequest) -> Response:
    demo.submit(request.database, "demo", request.caller.name)
    return redirect(link("projects", "demo"))


@router.get("/", dependencies=[allow("viewer")])
@router.get("/projects/{project}", dependencies=[allow("viewer")])
def dashboard_page(request: CurrentRequest, query: Annotated[_DashboardQuery, Query()]) -> Response:
    database, project = request.database, request.path_params.get("project")
    project = project and projects.describe(database, project).name
    waiting = analysis.catch_up(database, project, _CATCH_UP_SECONDS)
    if query.export:
        return project_routes.download(database, query.export, project, query)
    every_project = projects.described(database)
    deleted = deletions.undoable(database, project) if request.caller.is_admin else []
    if not (every_project or deleted):
        return render(request, "welcome.html", examples=EXAMPLES)
    offset = (query.page - 1) * _ROWS
    overview = dashboard.overview(database, project, query, offset, _ROWS)
    with_disabled = webhooks.projects_with_disabled(database) if request.caller.is_admin else []
    return render(
        request,
        "dashboard.html",
        project=every_project[project] if project else None,
        projects=every_project,
        overview=overview,
        view=overview.view,
        asked=query,
        offset=offset,
        waiting=waiting,
        deleted=len(deleted),
        suggested_joins=suggested_joins.of_project(database, project) if project else [],
        with_disabled_webhooks=[name for name in with_disabled if project in (None, name)],
        unfinished=reading.unfinished(database, project),
    )
