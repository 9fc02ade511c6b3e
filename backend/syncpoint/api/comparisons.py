"""The route that compares two stored results."""

import re

from fastapi import APIRouter, Response

from syncpoint.access import callers
from syncpoint.api import exports
from syncpoint.api.context import CurrentRequest
from syncpoint.api.rules import allow
from syncpoint.contract.comparison import Comparison
from syncpoint.jobs import stored_comparisons
from syncpoint.report import spreadsheet

router = APIRouter(prefix="/api/v1/comparison", tags=["comparison"])


@router.get("", dependencies=[allow("viewer", "filtered")], response_model=Comparison)
def compare_results(
    request: CurrentRequest, baseline: str, candidate: str, export: exports.Export = None
) -> Comparison | Response:
    """Compares two stored results. Each is a job's id, with `/N` for its result N."""
    for reference in (baseline, candidate):
        # A reference of any other form than JOB_ID/POSITION matches no job, and so is refused.
        callers.require_in_project(
            request.database, request.caller, "job", re.sub(r"/[0-9]+\Z", "", reference)
        )
    old = stored_comparisons.find(request.database, "baseline", baseline)
    new = stored_comparisons.find(request.database, "candidate", candidate)
    compared = stored_comparisons.compare(old, new)
    if export:
        return exports.download(
            export, "comparison", spreadsheet.RESULT_COLUMNS, spreadsheet.result_rows(new.result, compared)
        )
    return compared
