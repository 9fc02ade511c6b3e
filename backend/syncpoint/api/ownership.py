"""Routes that list, stop and hand over what a user owns."""

from fastapi import APIRouter

from syncpoint.access import ownership
from syncpoint.api.context import CurrentRequest, RawBody
from syncpoint.api.openapi import json_body
from syncpoint.api.rules import allow
from syncpoint.contract.job import Page
from syncpoint.contract.ownership import Handover, Owned, Stop
from syncpoint.contract.parsing import parse
from syncpoint.contract.project import Schedule
from syncpoint.jobs import schedules

router = APIRouter(prefix="/api/v1")


@router.get("/users/{name}/owned", dependencies=[allow("admin")], tags=["accounts"])
def list_owned(request: CurrentRequest, name: str) -> Page[Owned]:
    """Lists a user's unfinished jobs, schedules, webhooks, open invitations, share links and tokens."""
    return Page(items=ownership.listed(request.database, name), next=None)


@router.post(
    "/users/{name}/stop",
    dependencies=[allow("admin")],
    tags=["accounts"],
    openapi_extra=json_body(Stop, is_required=False),
)
def stop_owned(request: CurrentRequest, name: str, body: RawBody) -> Page[Owned]:
    """Stops what a user owns without disabling them, and returns what they still own."""
    ownership.stop(request.database, name, parse(Stop, body or b"{}"), request.caller)
    return list_owned(request, name)


@router.post(
    "/users/{name}/handover",
    dependencies=[allow("admin")],
    tags=["accounts"],
    openapi_extra=json_body(Handover),
)
def hand_over_owned(request: CurrentRequest, name: str, body: RawBody) -> Page[Owned]:
    """Gives what a user owns to another, starts it if it was stopped, and returns what they still own."""
    ownership.hand_over(request.database, name, parse(Handover, body), request.caller.name)
    return list_owned(request, name)


@router.post(
    "/projects/{project}/schedules/{schedule_id}/resume",
    dependencies=[allow("submitter", "project")],
    tags=["projects"],
)
def resume_schedule(request: CurrentRequest, project: str, schedule_id: str) -> Schedule:
    """Starts a stopped schedule again. The caller becomes its owner."""
    return schedules.resume(request.database, project, schedule_id, request.caller.name)
