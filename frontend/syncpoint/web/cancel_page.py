"""Cancels many jobs at once, after saying how many."""

from fastapi import APIRouter, Response

from syncpoint.api import jobs
from syncpoint.api.context import CurrentRequest, FormText
from syncpoint.api.rules import allow
from syncpoint.contract.job_search import JobsToCancel
from syncpoint.contract.parsing import validate
from syncpoint.jobs import queue
from syncpoint.web.rendering import link, redirect, render

router = APIRouter(prefix="/queue/cancel", dependencies=[allow("submitter")])

_MOST_BACKLOGS = 50


@router.get("")
def ask(request: CurrentRequest, project: str = "", submitter: str = "") -> Response:
    wanted, counts = _wanted(project, submitter), None
    with request.database.reading() as session:
        if wanted.project or wanted.submitter:
            project_id = jobs.project_to_cancel_in(request, session, wanted)
            counts = queue.cancellable(session, project_id, wanted.submitter)
        backlogs = queue.largest_backlogs(session, _MOST_BACKLOGS)
    return render(request, "cancel_jobs.html", wanted=wanted, counts=counts, backlogs=backlogs)


@router.post("")
def cancel(request: CurrentRequest, project: FormText = "", submitter: FormText = "") -> Response:
    wanted = _wanted(project, submitter)
    return redirect(link("jobs", **wanted.model_dump(), cancelled=jobs.cancel_all(request, wanted)))


def _wanted(project: str, submitter: str) -> JobsToCancel:
    return validate(JobsToCancel, {"project": project or None, "submitter": submitter or None})
