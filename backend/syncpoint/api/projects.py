"""Routes for projects, and their trends, notes, schedules and webhooks."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from syncpoint.access.errors import ForbiddenError
from syncpoint.api import exports
from syncpoint.api.context import CurrentRequest, RawBody, RowCursor, RowId
from syncpoint.api.openapi import json_body
from syncpoint.api.rules import allow
from syncpoint.contract.actions import Action
from syncpoint.contract.history import HistoryNote, NewNote, Standing
from syncpoint.contract.job import Page
from syncpoint.contract.parsing import checked_project, parse
from syncpoint.contract.project import NewSchedule, NewWebhook, Project, ProjectUpdate, Schedule, Webhook
from syncpoint.jobs import demo, schedules
from syncpoint.notify import webhooks
from syncpoint.store import audit_log, projects
from syncpoint.store.database import Database
from syncpoint.trends import analysis, dashboard, notes, project_changes

router = APIRouter(prefix="/api/v1/projects", tags=["projects"])

_CATCH_UP_SECONDS = 5
_MAX_PAGE_SIZE = 1_000


class StandingsQuery(dashboard.View):
    cursor: Annotated[int, Field(ge=0, lt=2**31)] = 0
    limit: Annotated[int, Field(ge=1, le=_MAX_PAGE_SIZE)] = 100
    export: exports.Format | None = None


@router.get("", dependencies=[allow("viewer", "filtered")])
def list_projects(request: CurrentRequest) -> Page[Project]:
    """Lists the projects that the caller may see."""
    every = projects.described(request.database).values()
    return Page(items=[project for project in every if request.caller.can_access(project.name)], next=None)


@router.get("/{project}", dependencies=[allow("viewer", "project")])
def get_project(request: CurrentRequest, project: str) -> Project:
    """A project's settings and former names."""
    return projects.describe(request.database, project)


@router.patch("/{project}", dependencies=[allow("admin", "project")], openapi_extra=json_body(ProjectUpdate))
def update_project(request: CurrentRequest, project: str, body: RawBody) -> Project:
    """Changes a project's settings, renames it or archives it. Its old name keeps working."""
    changes, own = parse(ProjectUpdate, body), request.caller.project
    if own and changes.name not in (None, own):
        # It could take the name for which another team's token was made, and so get that team's results.
        raise ForbiddenError("A project's token cannot rename its project. Use an admin's own token.")
    return project_changes.change(request.database, project, changes, request.caller.name)


@router.get("/{project}/trends", dependencies=[allow("viewer", "project")], response_model=Page[Standing])
def list_trends(
    request: CurrentRequest, project: str, query: Annotated[StandingsQuery, Query()]
) -> Page[Standing] | Response:
    """Lists the dashboard's rows: each history's latest value, and its change over the `period`."""
    analysis.catch_up(request.database, project, _CATCH_UP_SECONDS)
    if query.export:
        return download(request.database, query.export, project, query)
    return _standings(request.database, project, query, query.cursor, query.limit)


@router.post(
    "/{project}/demo", dependencies=[allow("submitter", "project", creates_project=True)], status_code=202
)
def start_demo(request: CurrentRequest, project: str) -> Page[str]:
    """Queues jobs that measure a made-up history with one slowdown, in a project with no other results."""
    return Page(items=demo.submit(request.database, checked_project(project), request.caller.name), next=None)


@router.get("/{project}/actions", dependencies=[allow("viewer", "project")])
def list_actions(
    request: CurrentRequest,
    project: str,
    cursor: RowCursor = None,
    limit: Annotated[int, Query(ge=1, le=_MAX_PAGE_SIZE)] = 100,
) -> Page[Action]:
    """Lists who changed what in the project, newest first."""
    return audit_log.newest(request.database, project, cursor, limit)


@router.get("/{project}/notes", dependencies=[allow("viewer", "project")])
def list_notes(request: CurrentRequest, project: str, benchmark: str | None = None) -> Page[HistoryNote]:
    """Lists the notes that are marked on the project's charts."""
    return Page(items=notes.of_project(request.database, project, benchmark), next=None)


@router.post(
    "/{project}/notes",
    dependencies=[allow("submitter", "project")],
    status_code=201,
    openapi_extra=json_body(NewNote),
)
def add_note(request: CurrentRequest, project: str, body: RawBody) -> HistoryNote:
    """Marks a `commit` or a `time` on the charts of one `benchmark`, or of all."""
    return notes.add(request.database, project, parse(NewNote, body), request.caller.name)


@router.delete("/{project}/notes/{note_id}", dependencies=[allow("submitter", "project")], status_code=204)
def remove_note(request: CurrentRequest, project: str, note_id: RowId) -> None:
    """Removes a note."""
    notes.remove(request.database, project, note_id, request.caller.name)


@router.get("/{project}/schedules", dependencies=[allow("viewer", "project")])
def list_schedules(request: CurrentRequest, project: str) -> Page[Schedule]:
    """Lists the project's schedules. `held_up` says why one's runs are being skipped."""
    return Page(items=schedules.of_project(request.database, project), next=None)


@router.post(
    "/{project}/schedules",
    dependencies=[allow("submitter", "project")],
    status_code=201,
    openapi_extra=json_body(NewSchedule),
)
def add_schedule(request: CurrentRequest, project: str, body: RawBody) -> Schedule:
    """Repeats a `job` at the interval `every`, such as `6h`, from `start` on."""
    return schedules.add(request.database, project, parse(NewSchedule, body), request.caller.name)


@router.delete(
    "/{project}/schedules/{schedule_id}", dependencies=[allow("submitter", "project")], status_code=204
)
def remove_schedule(request: CurrentRequest, project: str, schedule_id: str) -> None:
    """Ends a schedule. Its jobs and their results stay."""
    schedules.remove(request.database, project, schedule_id)


@router.get("/{project}/webhooks", dependencies=[allow("admin", "project")])
def list_webhooks(request: CurrentRequest, project: str) -> Page[Webhook]:
    """Lists the project's webhooks, with their latest deliveries."""
    return Page(items=webhooks.of_project(request.database, project), next=None)


@router.post(
    "/{project}/webhooks",
    dependencies=[allow("admin", "project")],
    status_code=201,
    openapi_extra=json_body(NewWebhook),
)
def add_webhook(request: CurrentRequest, project: str, body: RawBody) -> Webhook:
    """Adds a webhook for the project's alerts. Only this answer has its `secret`."""
    return webhooks.add(request.database, project, parse(NewWebhook, body), request.caller.name)


@router.post(
    "/{project}/webhooks/{webhook_id}/test", dependencies=[allow("admin", "project")], status_code=202
)
def test_webhook(request: CurrentRequest, project: str, webhook_id: str) -> Webhook:
    """Queues a test message for the webhook."""
    return webhooks.send_test(request.database, project, webhook_id)


@router.post("/{project}/webhooks/{webhook_id}/enable", dependencies=[allow("admin", "project")])
def enable_webhook(request: CurrentRequest, project: str, webhook_id: str) -> Webhook:
    """Lets a webhook that is disabled or paused get messages again."""
    return webhooks.enable(request.database, project, webhook_id, request.caller.name)


@router.delete("/{project}/webhooks/{webhook_id}", dependencies=[allow("admin", "project")], status_code=204)
def remove_webhook(request: CurrentRequest, project: str, webhook_id: str) -> None:
    """Removes a webhook."""
    webhooks.remove(request.database, project, webhook_id)


def download(
    database: Database, file_format: exports.Format, project: str | None, view: dashboard.View
) -> Response:
    items = exports.every_item(
        lambda cursor: _standings(database, project, view, int(cursor or 0), _MAX_PAGE_SIZE)
    )
    return exports.download(file_format, f"{project or 'all'}-benchmarks", list(Standing.model_fields), items)


def _standings(
    database: Database, project: str | None, view: dashboard.View, offset: int, limit: int
) -> Page[Standing]:
    found = dashboard.standings(database, project, view, offset, limit + 1)
    return Page(items=found[:limit], next=str(offset + limit) if len(found) > limit else None)
