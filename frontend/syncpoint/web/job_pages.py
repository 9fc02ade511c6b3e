"""Shows the list of jobs, and one job."""

from typing import Annotated, Any, get_args

from fastapi import APIRouter, HTTPException, Query, Response

from syncpoint.api.context import CurrentRequest, RowCursor, RowId
from syncpoint.api.rules import allow
from syncpoint.contract.job import Job, Status
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.spec import Case, JobSpec
from syncpoint.jobs import code_changes, derive, reading, submission
from syncpoint.report import gate
from syncpoint.report.environment import environment_rows
from syncpoint.store import projects
from syncpoint.web import sections, submit_page
from syncpoint.web.figures import Figure, distribution, grid, memory, roofline, timeline
from syncpoint.web.rendering import link, redirect, render

router = APIRouter()

_JOBS_PER_PAGE = 50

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
    clock: str = "wall",
    depth: OptionalIndex = None,
    start: OptionalIndex = None,
    end: OptionalIndex = None,
) -> Response:
    job = reading.job(request.database, job_id, with_samples=False, with_diagnosis=False)
    spec, cases = JobSpec.model_validate(job.spec), job.cases()
    if result is None:
        result = _first_shown(job, series)
    if result >= max(len(cases), 1):
        raise HTTPException(404)
    details: dict[str, Any] | None = None
    if job.finished and result < len(job.results):
        details = _details(request, job, cases, result, clock) | {"depth": depth, "timeline": None}
        if details["result"].diagnosis and reading.has_timeline(request.database, job.id, result):
            details["timeline"] = timeline_window(request, job.id, result, start, end)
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
    return submit_page.submit_and_show(request, spec, job.id)


def _first_shown(job: Job, series: str | None) -> int:
    """Chooses the result to show: that of the given series, or else a gate's worst."""
    wanted = [index for index, found in enumerate(job.results) if series and found.series == series]
    if job.finished and (job.found or job.verdict):
        wanted += [row.position for row in gate.rows(job) if row.position is not None]
    return wanted[0] if wanted else 0


def _details(
    request: CurrentRequest, job: Job, cases: list[Case], position: int, timing: str
) -> dict[str, Any]:
    result = reading.result(request.database, job.id, position) or job.results[position]
    timing = timing if timing in result.metrics and METRICS[timing].is_time else "wall"
    benchmark, metric = cases[position].benchmark, result.metrics.get(timing)
    siblings = {index: one for index, one in enumerate(job.results) if cases[index].benchmark is benchmark}
    by_link = {
        link("jobs", job.id, result=index, clock=timing) + sections.start(one): one
        for index, one in siblings.items()
    }
    diagnosis, line_links = result.diagnosis, sections.line_links(result.diagnosis)
    return {
        "result": result,
        "timing": timing,
        "histogram": metric and distribution.histogram(timing, metric),
        "sequence": metric and distribution.sequence(timing, metric),
        "line_links": line_links,
        "roofline": diagnosis and roofline.figure(diagnosis, line_links),
        "memory": diagnosis and diagnosis.memory and memory.figure(diagnosis.memory, line_links),
        "siblings": siblings,
        "grid": grid.figure(benchmark.params, by_link, timing),
        "environment": environment_rows(result.environment),
    }
