"""Shows the list of jobs, and one job."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any, get_args

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import HTMLResponse
from pydantic import TypeAdapter, ValidationError

from syncpoint.api.context import CurrentRequest, RowCursor, RowId
from syncpoint.api.rules import allow
from syncpoint.contract.fields import Latency
from syncpoint.contract.job import Job, Status
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.timeline import Timeline
from syncpoint.jobs import code_changes, derive, reading, submission
from syncpoint.store import projects, sources
from syncpoint.store.database import Database, NotFoundError
from syncpoint.web import job_details, sections, standalone, submit_page
from syncpoint.web.figures import Figure, timeline
from syncpoint.web.rendering import link, redirect, render

router = APIRouter()

_JOBS_PER_PAGE = 50
_LATENCY = TypeAdapter[float](Latency)

OptionalIndex = Annotated[int | None, Query(ge=0)]


@router.get("/jobs", dependencies=[allow("viewer")])
def job_list(
    request: CurrentRequest,
    project: str | None = None,
    status: Status | None = None,
    cursor: RowCursor = None,
) -> Response:
    page = reading.newest(request.database, project, status, cursor, _JOBS_PER_PAGE)
    return render(request, "jobs.html", page=page, project=project, status=status, statuses=get_args(Status))


@router.get("/jobs/{job_id}", dependencies=[allow("viewer")])
def job_page(
    request: CurrentRequest,
    job_id: str,
    result: OptionalIndex = None,
    series: str | None = None,
    clock: str | None = None,
    depth: OptionalIndex = None,
    start: OptionalIndex = None,
    end: OptionalIndex = None,
    latency_limit: str = "",
) -> Response:
    job = reading.job(request.database, job_id, with_samples=False, with_diagnosis=False)
    spec, cases = JobSpec.model_validate(job.spec), job.cases()
    if result is None:
        result = job_details.first_shown(job, series)
    if result >= max(len(cases), 1):
        raise HTTPException(404)

    def result_link(position: int, clock: str | None = None) -> str:
        found = job.results[position] if position < len(job.results) else None
        address = link("jobs", job.id, result=position, clock=clock, latency_limit=latency_limit or None)
        return address + sections.start(found)

    limit, limit_error = _read_limit(latency_limit)
    details: dict[str, Any] | None = None
    if job.finished and result < len(job.results):
        whole = reading.result(request.database, job.id, result) or job.results[result]
        details = job_details.of_result(whole, clock) | {"depth": depth}
        timing = details["timing"]
        details |= job_details.of_grid(job, cases, result, timing, partial(result_link, clock=timing), limit)
        if details["result"].diagnosis and reading.has_timeline(request.database, job.id, result):
            details["timeline"] = timeline_window(request, job.id, result, start, end)
    lacks_code = _lacks_code(request.database, job, spec)
    return render(
        request,
        "job.html",
        job=job,
        cases=cases,
        position=result,
        spec=spec,
        repository=projects.describe(request.database, job.project).repository,
        edits=code_changes.of_trees(request.database, str(spec.suite.base), spec.suite.source)
        if details and spec.suite and spec.suite.is_a_trial
        else None,
        details=details,
        result_link=result_link,
        view_link=partial(link, "jobs", job.id, result=result),
        may_run_again=request.caller.may_submit and not lacks_code,
        lacks_code=lacks_code,
        limit_text=latency_limit,
        limit_error=limit_error,
    )


def _read_limit(text: str) -> tuple[float | None, str | None]:
    """Returns the latency limit that was typed on a job's page, or else what is wrong with it."""
    try:
        return _LATENCY.validate_python(text) if text.strip() else None, None
    except ValidationError:
        return None, "This should be a time above zero, such as 50 ms. A number alone is seconds."


# Part of the API, so that a project's token may use it, but here since `api` cannot import the templates.
@router.get("/api/v1/jobs/{job_id}/html", dependencies=[allow("viewer", "job")])
def download_job(request: CurrentRequest, job_id: str) -> Response:
    job = reading.job(request.database, job_id)
    if not job.finished:
        raise HTTPException(409, f"The job is {job.status}, and can be downloaded once it has finished.")
    page = standalone.job_html(job, _StoredTimelines(request.database, job))
    # The id is safe in a header, since a job was found by it.
    return HTMLResponse(
        page, headers={"Content-Disposition": f'attachment; filename="{standalone.file_name(job)}"'}
    )


@router.get("/jobs/{job_id}/results/{position}/timeline", dependencies=[allow("viewer")])
def timeline_window(
    request: CurrentRequest,
    job_id: str,
    position: RowId,
    start: OptionalIndex = None,
    end: OptionalIndex = None,
) -> Figure:
    return timeline.figure(reading.timeline(request.database, job_id, position), start, end)


@router.post("/jobs/{job_id}/cancel", dependencies=[allow("submitter")])
def cancel_job(request: CurrentRequest, job_id: str) -> Response:
    submission.cancel(request.database, job_id, request.caller.name)
    return redirect(link("jobs", job_id))


@router.post("/jobs/{job_id}/again", dependencies=[allow("submitter")])
def run_again(request: CurrentRequest, job_id: str) -> Response:
    job = reading.job(request.database, job_id, with_samples=False, with_diagnosis=False)
    spec = derive.again(JobSpec.model_validate(job.spec), job.results)
    if not spec.suite and _lacks_code(request.database, job, spec):
        raise HTTPException(
            422, "Its script's files were not uploaded, so this job cannot be run again here."
        )
    return submit_page.submit_and_show(request, spec, job.id)


def _lacks_code(database: Database, job: Job, spec: JobSpec) -> bool:
    if not job.measured_elsewhere:
        return False
    # An upload brings no files, but CI may have sent the same tree.
    return not sources.exists(database, spec.suite.source) if spec.suite else spec.runs_unstored_code


class _StoredTimelines(Mapping[int, Timeline]):
    """Reads a timeline only when it is asked for, since a large grid's would not all fit in memory."""

    def __init__(self, database: Database, job: Job) -> None:
        self._database, self._job = database, job

    def __getitem__(self, position: int) -> Timeline:
        try:
            return reading.timeline(self._database, self._job.id, position)
        except NotFoundError:
            raise KeyError(position) from None

    def __iter__(self) -> Iterator[int]:
        has_one = partial(reading.has_timeline, self._database, self._job.id)
        return filter(has_one, range(len(self._job.results)))

    def __len__(self) -> int:
        return sum(1 for _ in self)
