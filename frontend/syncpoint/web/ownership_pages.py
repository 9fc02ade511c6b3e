"""Shows an admin what a user owns, to stop it or hand it over."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from syncpoint.access import ownership, users
from syncpoint.api.context import CurrentRequest, FormText
from syncpoint.api.rules import allow
from syncpoint.contract.ownership import Handover, Stop
from syncpoint.contract.parsing import InvalidInputError, invalid, validate
from syncpoint.jobs import schedules
from syncpoint.web.rendering import by_field, link, redirect, render

router = APIRouter()

_Ticked = Annotated[list[str] | None, Form()]


@router.get("/users/{name}", dependencies=[allow("admin")])
def user_page(request: CurrentRequest, name: str) -> Response:
    return _page(request, name, [], request.caller.name, {})


@router.post("/users/{name}/owned", dependencies=[allow("admin")])
def stop_or_hand_over(
    request: CurrentRequest, name: str, items: _Ticked = None, to: FormText = "", action: FormText = ""
) -> Response:
    try:
        if not items:
            raise invalid("items", "tick what to stop or hand over")
        if action == "stop":
            ownership.stop(request.database, name, validate(Stop, {"items": items}), request.caller)
        else:
            handover = validate(Handover, {"to": to, "items": items})
            ownership.hand_over(request.database, name, handover, request.caller.name)
    except InvalidInputError as error:
        return _page(request, name, items or [], to, by_field(error))
    return redirect(f"{link('users', name)}#saved")


@router.post("/projects/{project}/settings/schedules/{schedule_id}/resume", dependencies=[allow("submitter")])
def resume_schedule(request: CurrentRequest, project: str, schedule_id: str) -> Response:
    schedules.resume(request.database, project, schedule_id, request.caller.name)
    return redirect(f"{link('projects', project, 'settings')}#schedules")


def _page(request: CurrentRequest, name: str, ticked: list[str], to: str, errors: dict[str, str]) -> Response:
    return render(
        request,
        "user.html",
        user=users.describe(request.database, name),
        items=ownership.listed(request.database, name),
        heirs=[one for one in users.listed(request.database) if not one.disabled and one.role != "viewer"],
        form={"items": ticked, "to": to},
        errors=errors,
    )
