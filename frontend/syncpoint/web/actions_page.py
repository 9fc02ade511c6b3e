"""Shows an admin the audit log's entries about users and workers."""

from fastapi import APIRouter, Response

from syncpoint.api.context import CurrentRequest, RowCursor
from syncpoint.api.rules import allow
from syncpoint.store import audit_log
from syncpoint.web.rendering import render

router = APIRouter()

_ACTIONS_SHOWN = 100


@router.get("/actions", dependencies=[allow("admin")])
def actions_page(request: CurrentRequest, cursor: RowCursor = None) -> Response:
    actions = audit_log.newest(request.database, None, cursor, _ACTIONS_SHOWN)
    return render(request, "actions.html", actions=actions, is_newest=cursor is None)
