"""/api/v1/workers and /api/v1/queue"""

from fastapi import APIRouter

from syncpoint.api.context import CurrentService
from syncpoint.contract.job import Page
from syncpoint.contract.workers import Demand, Worker
from syncpoint.jobs import fleet

router = APIRouter(prefix="/api/v1", tags=["workers"])


@router.get("/workers")
def list_workers(service: CurrentService) -> Page[Worker]:
    return Page(items=fleet.all_workers(service.database), next=None)


@router.get("/queue")
def list_queue(service: CurrentService) -> Page[Demand]:
    return Page(items=fleet.demands(service.database), next=None)
