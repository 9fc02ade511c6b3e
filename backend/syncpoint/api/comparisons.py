"""/api/v1/comparison"""

from fastapi import APIRouter, Response

from syncpoint.api import exports
from syncpoint.api.context import CurrentService
from syncpoint.contract.comparison import Comparison
from syncpoint.jobs import stored_comparisons
from syncpoint.report import figure_rows

router = APIRouter(prefix="/api/v1/comparison", tags=["comparison"])


@router.get("", response_model=Comparison)
def compare_results(
    service: CurrentService, baseline: str, candidate: str, export: exports.Export = None
) -> Comparison | Response:
    old = stored_comparisons.find(service.database, "baseline", baseline)
    new = stored_comparisons.find(service.database, "candidate", candidate)
    compared = stored_comparisons.compare(old, new)
    if export:
        return exports.download(
            export, "comparison", figure_rows.COLUMNS, figure_rows.of_result(new.result, compared)
        )
    return compared
