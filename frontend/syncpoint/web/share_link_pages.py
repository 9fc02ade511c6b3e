"""Lists a project's share links, and makes and revokes them."""

from datetime import timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Form, Response

from syncpoint.access import share_links
from syncpoint.api import share_links as link_routes
from syncpoint.api import share_subjects
from syncpoint.api.context import CurrentRequest
from syncpoint.api.rules import allow
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.contract.share_links import NewShareLink, ShareLink, Subject
from syncpoint.store import projects
from syncpoint.store.tables import now
from syncpoint.web.rendering import by_field, link, redirect, render

router = APIRouter(prefix="/projects/{project}/share-links")


@router.get("", dependencies=[allow("viewer")])
def share_link_list(request: CurrentRequest, project: str) -> Response:
    """With a subject in its query, the page also offers to share that."""
    try:
        wanted = _wanted(request)
        offer = (
            share_subjects.checked(request.database, project, validate(Subject, wanted)) if wanted else None
        )
    except InvalidInputError as error:
        return _page(request, project, errors=by_field(error))
    return _page(request, project, offer)


@router.post("", dependencies=[allow("submitter")])
def add_share_link(
    request: CurrentRequest, project: str, days: Annotated[int, Form(ge=0, le=36_500)] = 0
) -> Response:
    try:
        new = validate(
            NewShareLink, _wanted(request) | {"expires_at": now() + timedelta(days) if days else None}
        )
        # No redirect, since only this response has the link.
        return _page(request, project, created=link_routes.add(request, project, new))
    except InvalidInputError as error:
        return _page(request, project, errors=by_field(error))


@router.post("/{link_id}/revoke", dependencies=[allow("submitter")])
def revoke_share_link(request: CurrentRequest, project: str, link_id: str) -> Response:
    share_links.revoke(request.database, project, link_id, request.caller.name)
    return redirect(link("projects", project, "share-links"))


def _wanted(request: CurrentRequest) -> dict[str, Any]:
    return {
        name: text for name, text in request.query_params.items() if text and name in Subject.model_fields
    }


def _page(
    request: CurrentRequest,
    project: str,
    offer: tuple[Subject, str] | None = None,
    created: ShareLink | None = None,
    errors: dict[str, str] | None = None,
) -> Response:
    return render(
        request,
        "share_links.html",
        project=projects.describe(request.database, project),
        links=share_links.of_project(request.database, project),
        offer=offer,
        created=created,
        form={"days": "30"},
        errors=errors or {},
    )
