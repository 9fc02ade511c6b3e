"""/api/v1/comparison"""

import re

from fastapi import APIRouter, Response

from syncpoint.access import ownership
from syncpoint.api import exports
from syncpoint.api.context import CurrentCaller, CurrentService
from syncpoint.contract.comparison import Comparison
from syncpoint.jobs import stored_comparisons
from syncpoint.report import figure_rows

router = APIRouter(prefix="/api/v1/comparison", tags=["comparison"])


@router.get("", response_model=Comparison)
def compare_results(
    service: CurrentService,
    caller: CurrentCaller,
    baseline: str,
    candidate: str,
    export: exports.Export = None,
) -> Comparison | Response:
    if caller.project:
        for reference in (baseline, candidate):
            # Whatever is more than JOB_ID/POSITION is the id of no job.
            job_id = re.sub(r"/[0-9]+\Z", "", reference)
            ownership.must_be_in(service.database, caller.project, "job", job_id)
    old = stored_comparisons.find(service.database, "baseline", baseline)
    new = stored_comparisons.find(service.database, "candidate", candidate)
    compared = stored_comparisons.compare(old, new)
    if export:
        return exports.download(
            export, "comparison", figure_rows.COLUMNS, figure_rows.of_result(new.result, compared)
        )
    return compared
