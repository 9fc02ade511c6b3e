"""Lists jobs: all that fit a search, or a pull request's."""

from typing import Annotated, get_args

from fastapi import APIRouter, Path, Query, Response

from syncpoint.api.context import CurrentRequest, RowCursor
from syncpoint.api.rules import allow
from syncpoint.contract.job import JobSummary, Status
from syncpoint.contract.job_search import JobFilters, JobQuery
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.contract.spec import MAX_DEVICES
from syncpoint.jobs import pull_requests, reading, search
from syncpoint.report import gate
from syncpoint.store import projects
from syncpoint.store.database import Database
from syncpoint.web.rendering import by_field, render

router = APIRouter()

_JOBS_PER_PAGE = 50


@router.get("/jobs", dependencies=[allow("viewer")])
def job_list(request: CurrentRequest, cancelled: Annotated[int | None, Query(ge=0)] = None) -> Response:
    form = {name: request.query_params.get(name, "").strip() for name in JobFilters.model_fields}
    page, errors = None, {}
    try:
        page = search.page(request.database, validate(JobQuery, dict(request.query_params)), _JOBS_PER_PAGE)
    except InvalidInputError as error:
        errors = by_field(error)
    return render(
        request,
        "jobs.html",
        page=page,
        form=form,
        errors=errors,
        filters={name: value for name, value in form.items() if value},
        statuses=get_args(Status),
        project_names=projects.names(request.database),
        has_unfinished=page and reading.unfinished(request.database, form["project"]),
        matching_names=lambda job: search.matching_names(job, form["q"]),
        cancelled=cancelled,
    )


@router.get("/projects/{project}/pulls/{number}", dependencies=[allow("viewer")])
def pull_request_page(
    request: CurrentRequest,
    project: str,
    number: Annotated[int, Path(gt=0, lt=2**31)],
    cursor: RowCursor = None,
    before: RowCursor = None,
) -> Response:
    database, described = request.database, projects.describe(request.database, project)
    asked = JobQuery(project=described.name, pull_request=number, cursor=cursor, before=before)
    latest = pull_requests.latest_runs(database, described.name, number)
    return render(
        request,
        "pull_request.html",
        project=described,
        number=number,
        page=search.page(database, asked, _JOBS_PER_PAGE),
        answers=[
            (job, _headline(database, job) if at < MAX_DEVICES else None) for at, job in enumerate(latest)
        ],
    )


def _headline(database: Database, job: JobSummary) -> str | None:
    if not job.finished or job.progress.done > reading.LARGE_JOB_RESULTS:
        return None
    return gate.headline(reading.job(database, job.id, with_samples=False, with_diagnosis=False))
