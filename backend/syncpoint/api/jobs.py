"""Routes that submit, read and cancel jobs."""

from collections.abc import Iterator
from typing import Annotated, Literal

from fastapi import APIRouter, Header, HTTPException, Query, Response
from fastapi.responses import JSONResponse
from pydantic import Field
from sqlalchemy.orm import Session

from syncpoint.api import exports, job_streams, large_jobs
from syncpoint.api.context import CurrentRequest, RawBody, RowCursor, RowId
from syncpoint.api.openapi import json_body, produces
from syncpoint.api.rules import allow
from syncpoint.contract.job import Job, JobSummary, Page
from syncpoint.contract.job_search import Cancelled, JobPage, JobQuery, JobsToCancel
from syncpoint.contract.metrics import FIRST_METRICS
from syncpoint.contract.parsing import invalid, parse, parse_job, validate
from syncpoint.contract.result import Result
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import queue, reading, search, submission
from syncpoint.report import junit, markdown, perfetto, spreadsheet
from syncpoint.store import projects

router = APIRouter(prefix="/api/v1/jobs", tags=["jobs"])

_MAX_PAGE_SIZE = 500
_JOB_COLUMNS = [*(name for name in JobSummary.model_fields if name != "progress"), "gate"]

WithSamples = Annotated[bool, Query(description="Whether each metric has its raw samples")]
WithDiagnosis = Annotated[bool, Query(description="Whether each result has its `diagnosis`")]
WithResults = Annotated[bool, Query(description="`false` leaves `results` and `frontiers` empty")]


class _ListQuery(JobQuery):
    limit: int = Field(50, ge=1, le=_MAX_PAGE_SIZE, description="The most jobs on a page")
    export: exports.Format | None = Field(None, description="All of the list, as a file to download")


@router.post(
    "",
    dependencies=[allow("submitter", "filtered")],
    status_code=202,
    response_model=Job,
    openapi_extra=json_body(JobSpec),
)
def submit_job(
    request: CurrentRequest,
    body: RawBody,
    idempotency_key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            max_length=255,
            description="A repeat with the same key gets the earlier job, and queues nothing",
        ),
    ] = None,
) -> Response:
    """Queues a job, and answers with it. Poll its summary until it has finished."""
    spec = parse_job(body)
    request.caller.require_access(spec.project)
    job = reading.without_results(request.database, submit(request, spec, idempotency_key or None))
    response = job_streams.of_job(job, reading.each_result(request.database, job, True, True), 202)
    response.headers["Location"] = f"{router.prefix}/{job.id}"
    return response


@router.get("", dependencies=[allow("viewer", "filtered")], response_model=JobPage)
def list_jobs(request: CurrentRequest, asked: Annotated[_ListQuery, Query()]) -> JobPage | Response:
    """Searches the jobs, and lists them newest first, without their results."""
    asked.project = _own_project(request, asked.project)
    if asked.export:
        items = exports.every_item(
            lambda after: search.summaries(
                request.database, asked, int(after) if after else None, _MAX_PAGE_SIZE
            )
        )
        return exports.download(asked.export, f"{asked.project or 'all'}-jobs", _JOB_COLUMNS, items)
    return search.page(request.database, asked, asked.limit)


@router.post(
    "/cancel",
    dependencies=[allow("submitter", "filtered", max_bytes=20_000)],
    openapi_extra=json_body(JobsToCancel, is_required=False),
)
def cancel_jobs(
    request: CurrentRequest, body: RawBody, in_query: Annotated[JobsToCancel, Query()]
) -> Cancelled:
    """Cancels every queued and running job that fits `project`, `submitter` or both.

    They may be in the body or in the query. A project's token cancels only that project's jobs.
    """
    given = (parse(JobsToCancel, body) if body else in_query).model_dump(exclude_none=True)
    for name, value in in_query.model_dump(exclude_none=True).items():
        if given.setdefault(name, value) != value:
            raise invalid(name, "has one value in the query, and another in the body")
    return Cancelled(cancelled=cancel_all(request, validate(JobsToCancel, given)))


@router.get("/{job_id}", dependencies=[allow("viewer", "job")], response_model=Job)
def get_job(
    request: CurrentRequest,
    job_id: str,
    samples: WithSamples = True,
    diagnosis: WithDiagnosis = True,
    results: WithResults = True,
) -> Response:
    """The job with all of its results. Those of a large job can also be read a page at a time."""
    job = reading.without_results(request.database, job_id)
    found = reading.each_result(request.database, job, samples, diagnosis) if results else iter(())
    return job_streams.of_job(job, _with_first_metrics(found) if _is_the_first_client(request) else found)


@router.get("/{job_id}/results", dependencies=[allow("viewer", "job")], response_model=Page[Result])
def list_results(
    request: CurrentRequest,
    job_id: str,
    cursor: RowCursor = None,
    limit: Annotated[int, Query(ge=1, le=_MAX_PAGE_SIZE, description="The most results on a page")] = 50,
    samples: WithSamples = True,
    diagnosis: WithDiagnosis = True,
) -> Response:
    """A page of the job's results so far, in order. `cursor` is the position of the first, counted from 0."""
    job, start = reading.summary(request.database, job_id), cursor or 0
    has_more = reading.result_count(request.database, job_id) > (stop := start + limit)
    found = reading.each_result(request.database, job, samples, diagnosis, start, stop)
    return job_streams.of_page(found, str(stop) if has_more else None)


def _with_first_metrics(results: Iterator[Result]) -> Iterator[Result]:
    for result in results:
        result.keep_metrics(FIRST_METRICS)
        yield result


def _is_the_first_client(request: CurrentRequest) -> bool:
    """Workflows pin that client, and it did not name itself, so it is known by how it reads a job."""
    is_httpx = request.headers.get("user-agent", "").startswith("python-httpx2/")
    return is_httpx and list(request.query_params) == ["samples", "diagnosis"]


@router.get("/{job_id}/summary", dependencies=[allow("viewer", "job")])
def get_summary(request: CurrentRequest, job_id: str) -> JobSummary:
    """The job's status, progress and outcome. This is the cheapest to poll."""
    return reading.summary(request.database, job_id)


@router.get(
    "/{job_id}/report",
    dependencies=[allow("viewer", "job"), large_jobs.TAKES_TURNS],
    response_class=Response,
    responses=produces("text/markdown", "application/xml"),
)
def get_report(
    request: CurrentRequest, job_id: str, format: Literal["markdown", "junit"] = "markdown"
) -> Response:
    """A finished job's report, for a pull request's comment or a CI's test results. Otherwise 409."""
    if not (summary := reading.summary(request.database, job_id)).finished:
        raise HTTPException(409, f"The job is {summary.status}, and has a report once it has finished.")
    job = reading.job(request.database, job_id, with_samples=False, with_diagnosis=False)
    job_url = f"{request.base_url}jobs/{job.id}"
    if format == "junit":
        return Response(junit.report([(job, job_url)]), media_type="application/xml")
    return Response(markdown.report(job, job_url), media_type="text/markdown")


@router.get("/{job_id}/figures", dependencies=[allow("viewer", "job")], response_class=Response)
def get_figures(request: CurrentRequest, job_id: str, export: exports.Format = "json") -> Response:
    """A row for each metric of each result, with its comparison, as a file to download."""
    job = reading.summary(request.database, job_id)
    rows = spreadsheet.job_rows(reading.each_result(request.database, job))
    return exports.download(export, f"job-{job.id}", spreadsheet.RESULT_COLUMNS, rows)


@router.get(
    "/{job_id}/results/{position}/trace", dependencies=[allow("viewer", "job"), large_jobs.TAKES_TURNS]
)
def get_trace(request: CurrentRequest, job_id: str, position: RowId) -> Response:
    """One call's trace, for Perfetto. 404 if the result has no diagnosis, or its trace has expired."""
    trace = perfetto.trace(reading.timeline(request.database, job_id, position))
    # The id is safe in a header, since a job was found by it.
    attachment = f'attachment; filename="{perfetto.file_name(job_id, position)}"'
    return JSONResponse(trace, headers={"Content-Disposition": attachment})


@router.post("/{job_id}/cancel", dependencies=[allow("submitter", "job")], response_model=Job)
def cancel_job(request: CurrentRequest, job_id: str, results: WithResults = True) -> Response:
    """Cancels a job, and answers with it. A finished one stays as it is."""
    submission.cancel(request.database, job_id, request.caller.name)
    return get_job(request, job_id, results=results)


def cancel_all(request: CurrentRequest, wanted: JobsToCancel) -> int:
    """Cancels jobs as the caller, from the API or from a page."""
    with request.database.transaction() as session:
        project_id = project_to_cancel_in(request, session, wanted)
        return queue.cancel_all(session, request.caller.name, project_id, wanted.submitter)


def project_to_cancel_in(request: CurrentRequest, session: Session, wanted: JobsToCancel) -> int | None:
    if not (wanted.project or wanted.submitter):
        raise invalid("project", "is required unless submitter is given, so that no slip cancels every job")
    project = _own_project(request, wanted.project)
    return projects.find(session, project).id if project else None


def _own_project(request: CurrentRequest, named: str | None) -> str | None:
    """Keeps a project's token to its project."""
    if project := named or request.caller.project:
        request.caller.require_access(project)
    return project


def submit(
    request: CurrentRequest, spec: JobSpec, idempotency_key: str | None = None, parent: str | None = None
) -> str:
    """Submits a job as the caller, from the API or from a page."""
    return submission.submit(
        request.database,
        spec,
        idempotency_key,
        caller=request.caller.name,
        parent=parent,
        may_create_project=request.caller.may_create(spec.project),
        queue_limit=request.service.settings.queue_limit,
    )
