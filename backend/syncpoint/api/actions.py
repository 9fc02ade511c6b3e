"""The route for the audit log's entries about users and workers."""

from typing import Annotated

from fastapi import APIRouter, Query

from syncpoint.api.context import CurrentRequest, RowCursor
from syncpoint.api.rules import allow
from syncpoint.contract.actions import Action
from syncpoint.contract.job import Page
from syncpoint.store import audit_log

router = APIRouter(prefix="/api/v1", tags=["accounts"])


@router.get("/actions", dependencies=[allow("admin")])
def list_server_actions(
    request: CurrentRequest, cursor: RowCursor = None, limit: Annotated[int, Query(ge=1, le=1_000)] = 100
) -> Page[Action]:
    """Lists who did what outside any one project, such as to users and workers. The newest come first."""
    return audit_log.newest(request.database, None, cursor, limit)
