"""/api/v1/comparison"""

from fastapi import APIRouter

from syncpoint.api.context import CurrentService
from syncpoint.contract.comparison import Comparison
from syncpoint.jobs import stored_comparisons

router = APIRouter(prefix="/api/v1/comparison", tags=["comparison"])


@router.get("")
def compare_results(service: CurrentService, baseline: str, candidate: str) -> Comparison:
    return stored_comparisons.compare(
        stored_comparisons.find(service.database, "baseline", baseline),
        stored_comparisons.find(service.database, "candidate", candidate),
    )
