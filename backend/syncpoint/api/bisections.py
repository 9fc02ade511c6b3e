"""Routes through which `syncpoint bisect` reports its progress, and others read it."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from syncpoint.api.context import CurrentRequest, RawBody
from syncpoint.api.openapi import json_body
from syncpoint.api.rules import allow
from syncpoint.contract.bisection import Bisection, BisectionUpdate
from syncpoint.contract.job import Page
from syncpoint.contract.parsing import parse
from syncpoint.notify import alert_notifications
from syncpoint.trends import bisections

router = APIRouter(prefix="/api/v1/projects/{project}/bisections", tags=["bisections"])

BisectionId = Annotated[str, Path(pattern=r"^[0-9a-f]{16}$")]


@router.get("", dependencies=[allow("viewer", "project")])
def list_bisections(
    request: CurrentRequest, project: str, limit: Annotated[int, Query(ge=1, le=100)] = 20
) -> Page[Bisection]:
    """Lists a project's latest bisections."""
    return Page(items=bisections.latest(request.database, project, limit), next=None)


@router.get("/{bisection_id}", dependencies=[allow("viewer", "project")])
def get_bisection(request: CurrentRequest, project: str, bisection_id: BisectionId) -> Bisection:
    """A bisection, as far as it has come."""
    return bisections.find(request.database, project, bisection_id)


@router.put(
    "/{bisection_id}", dependencies=[allow("submitter", "project")], openapi_extra=json_body(BisectionUpdate)
)
def put_bisection(
    request: CurrentRequest, project: str, bisection_id: BisectionId, body: RawBody
) -> Bisection:
    """Stores the whole of a bisection. Only its first sender may do that again, until it has ended."""
    update = parse(BisectionUpdate, body)
    with request.database.transaction() as session:
        has_ended = bisections.save(session, project, bisection_id, update, request.caller.name)
        if has_ended and update.alert and update.status != "cancelled":
            alert_notifications.queue_bisected(session, update.alert, update, request.site.rstrip("/"))
    return get_bisection(request, project, bisection_id)
