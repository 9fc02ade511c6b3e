"""The list of jobs, and one job."""

from typing import Annotated, Any, get_args

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from syncpoint.api.context import CurrentService, Service
from syncpoint.api.jobs import JobCursor
from syncpoint.contract.job import Job, Status
from syncpoint.contract.result import CLOCKS
from syncpoint.contract.spec import Case, JobSpec
from syncpoint.jobs import reading, submission
from syncpoint.report.environment import environment_rows
from syncpoint.web.figures import distribution, grid
from syncpoint.web.rendering import link, render

router = APIRouter()

_JOBS_PER_PAGE = 50


@router.get("/jobs")
def job_list(
    request: Request,
    service: CurrentService,
    project: str | None = None,
    status: Status | None = None,
    cursor: JobCursor = None,
) -> Response:
    page = reading.newest(service.database, project, status, cursor, _JOBS_PER_PAGE)
    return render(request, "jobs.html", page=page, project=project, status=status, statuses=get_args(Status))


@router.get("/jobs/{job_id}")
def job_page(
    request: Request,
    service: CurrentService,
    job_id: str,
    result: Annotated[int | None, Query(ge=0)] = None,
    series: str | None = None,
    clock: str = "wall",
) -> Response:
    job = reading.job(service.database, job_id, with_samples=False)
    spec = JobSpec.model_validate(job.spec)
    cases = spec.cases()
    if result is None:
        result = next(
            (index for index, found in enumerate(job.results) if series and found.series == series), 0
        )
    if result >= len(cases):
        raise HTTPException(404)
    has_details = job.finished and result < len(job.results)
    return render(
        request,
        "job.html",
        job=job,
        cases=cases,
        position=result,
        benchmark_index=spec.benchmarks.index(cases[result].benchmark),
        details=_details(service, job, cases, result, clock) if has_details else None,
    )


@router.post("/jobs/{job_id}/cancel")
def cancel_job(service: CurrentService, job_id: str) -> Response:
    submission.cancel(service.database, job_id)
    return RedirectResponse(link("jobs", job_id), 303)


def _details(service: Service, job: Job, cases: list[Case], position: int, clock: str) -> dict[str, Any]:
    result = reading.result(service.database, job.id, position) or job.results[position]
    clock = clock if clock in CLOCKS and clock in result.metrics else "wall"
    benchmark, metric = cases[position].benchmark, result.metrics.get(clock)
    siblings = {
        link("jobs", job.id, result=index, clock=clock): found
        for index, found in enumerate(job.results)
        if cases[index].benchmark is benchmark
    }
    return {
        "result": result,
        "clock": clock,
        "histogram": metric and distribution.histogram(clock, metric),
        "sequence": metric and distribution.sequence(clock, metric),
        "grid": grid.figure(benchmark.params, siblings, clock),
        "environment": environment_rows(result.environment),
    }
