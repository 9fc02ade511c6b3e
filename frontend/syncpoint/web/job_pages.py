"""Shows one job."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import TypeAdapter, ValidationError

from syncpoint.api import large_jobs
from syncpoint.api.context import CurrentRequest, RowCursor, RowId
from syncpoint.api.rules import allow
from syncpoint.contract.fields import Latency
from syncpoint.contract.job import Job, JobSummary
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import code_changes, derive, reading, submission
from syncpoint.store import projects, sources
from syncpoint.store.database import Database
from syncpoint.web import job_details, job_file, sections, standalone, submit_page
from syncpoint.web.figures import Figure, timeline
from syncpoint.web.rendering import link, redirect, render

router = APIRouter()

_RESULTS_WHILE_RUNNING = 20
_LATENCY = TypeAdapter[float](Latency)

OptionalIndex = Annotated[int | None, Query(ge=0)]


@router.get("/jobs/{job_id}", dependencies=[allow("viewer"), large_jobs.TAKES_TURNS])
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
    first: RowCursor = None,
) -> Response:
    summary = reading.summary(request.database, job_id)
    if not summary.finished and summary.progress.total > reading.LARGE_JOB_RESULTS:
        return _progress_page(request, summary, first)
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
        if metric := next(iter(whole.metrics), None):
            details["run"] = reading.run_of(request.database, job.id, result, metric)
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


def _progress_page(request: CurrentRequest, job: JobSummary, first: int | None) -> Response:
    """Shows a large job that has not finished. It is polled, so it reads a few results and not the spec."""
    latest = max(job.progress.done - _RESULTS_WHILE_RUNNING, 0)
    start = latest if first is None else min(first, latest)
    # One more at the end, since a tuning's result is stored before it counts as done.
    stop = start + _RESULTS_WHILE_RUNNING + (start == latest)
    return render(
        request,
        "job_progress.html",
        job=job,
        results=list(reading.each_result(request.database, job, start=start, stop=stop)),
        start=start,
        earlier=max(start - _RESULTS_WHILE_RUNNING, 0) if start else None,
        later=stop if start < latest else None,
        output=reading.output(request.database, job.id),
        repository=projects.describe(request.database, job.project).repository,
    )


def _read_limit(text: str) -> tuple[float | None, str | None]:
    """Returns the latency limit that was typed on a job's page, or else what is wrong with it."""
    try:
        return _LATENCY.validate_python(text) if text.strip() else None, None
    except ValidationError:
        return None, "This should be a time above zero, such as 50 ms. A number alone is seconds."


# Part of the API, so that a project's token may use it, but here since `api` cannot import the templates.
@router.get(
    "/api/v1/jobs/{job_id}/html", dependencies=[allow("viewer", "job"), large_jobs.ONE_EXPORT_AT_A_TIME]
)
def download_job(request: CurrentRequest, job_id: str) -> Response:
    if not (summary := reading.summary(request.database, job_id)).finished:
        raise HTTPException(409, f"The job is {summary.status}, and can be downloaded once it has finished.")
    # The id is safe in a header, since a job was found by it.
    attachment = f'attachment; filename="{standalone.file_name(summary)}"'
    return job_file.response(request.database, job_id, {"Content-Disposition": attachment})


@router.get(
    "/jobs/{job_id}/results/{position}/timeline", dependencies=[allow("viewer"), large_jobs.TAKES_TURNS]
)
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
    job = reading.without_results(request.database, job_id)
    spec = derive.again(JobSpec.model_validate(job.spec), reading.device_results(request.database, job))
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
