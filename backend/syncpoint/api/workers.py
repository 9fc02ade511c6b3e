"""Routes for the workers and the queue."""

from fastapi import APIRouter, HTTPException

from syncpoint.api.context import CurrentRequest, RawBody
from syncpoint.api.openapi import json_body
from syncpoint.api.rules import allow
from syncpoint.contract.job import Page
from syncpoint.contract.parsing import parse
from syncpoint.contract.workers import Demand, Worker, WorkerUpdate
from syncpoint.jobs import dispatch, pauses, worker_status, workers

router = APIRouter(prefix="/api/v1", tags=["workers"])


@router.get("/workers", dependencies=[allow("viewer", "filtered")])
def list_workers(request: CurrentRequest) -> Page[Worker]:
    """Lists the workers, each with its state and the job that it is running."""
    found = worker_status.all_workers(request.database)
    for worker in found:
        if worker.job and not request.caller.can_access(worker.job.project):
            worker.job = None
    return Page(items=found, next=None)


# A worker's name may contain a slash.
@router.patch("/workers/{name:path}", dependencies=[allow("admin")], openapi_extra=json_body(WorkerUpdate))
def update_worker(request: CurrentRequest, name: str, body: RawBody) -> Worker:
    """Pauses or resumes a worker. A paused one finishes its job and takes no other, even after a restart."""
    set_paused(request, name, parse(WorkerUpdate, body).paused)
    return worker_status.named(request.database, name)


@router.delete("/workers/{name:path}", dependencies=[allow("admin")], status_code=204)
def forget_worker(request: CurrentRequest, name: str) -> None:
    """Removes a lost or stopped worker from the list, along with its pause. A live one gets a 409."""
    if not workers.forget(request.database, name, request.caller.name):
        raise HTTPException(409, f"{name} is still running. Pause it, or stop its process first.")


@router.get("/queue", dependencies=[allow("viewer")])
def list_queue(request: CurrentRequest) -> Page[Demand]:
    """Lists the queued jobs, grouped by the device and the worker that they ask for."""
    return Page(items=worker_status.demands(request.database), next=None)


def set_paused(request: CurrentRequest, name: str, is_paused: bool) -> None:
    """Pauses or resumes a worker as the caller, from the API or from a page."""
    pauses.set_paused(request.database, name, is_paused, request.caller.name)
    dispatch.job_submitted.set()
