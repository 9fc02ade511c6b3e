"""Routes that make, list and revoke share links."""

from fastapi import APIRouter

from syncpoint.access import share_links
from syncpoint.api import share_subjects
from syncpoint.api.context import CurrentRequest, RawBody
from syncpoint.api.openapi import json_body
from syncpoint.api.rules import allow
from syncpoint.contract.job import Page
from syncpoint.contract.parsing import parse
from syncpoint.contract.share_links import NewShareLink, ShareLink

router = APIRouter(prefix="/api/v1/projects/{project}/share-links", tags=["share links"])


@router.get("", dependencies=[allow("viewer", "project")])
def list_share_links(request: CurrentRequest, project: str) -> Page[ShareLink]:
    """Lists a project's share links, without their addresses."""
    return Page(items=share_links.of_project(request.database, project), next=None)


@router.post(
    "", dependencies=[allow("submitter", "project")], status_code=201, openapi_extra=json_body(NewShareLink)
)
def add_share_link(request: CurrentRequest, project: str, body: RawBody) -> ShareLink:
    """Makes a link that shows one job, comparison or history to anyone who has it.

    The project's `share_links` must be on. Only this answer has the link's `url`.
    """
    return add(request, project, parse(NewShareLink, body))


@router.delete("/{link_id}", dependencies=[allow("submitter", "project")], status_code=204)
def revoke_share_link(request: CurrentRequest, project: str, link_id: str) -> None:
    """Revokes a share link for good."""
    share_links.revoke(request.database, project, link_id, request.caller.name)


def add(request: CurrentRequest, project: str, new: NewShareLink) -> ShareLink:
    """Makes a link as the caller, from the API or from a page."""
    database, caller = request.database, request.caller.name
    subject, title = share_subjects.checked(database, project, new)
    link, secret = share_links.add(database, project, subject, title, new.expires_at, caller)
    return link.model_copy(update={"url": f"{request.site.rstrip('/')}/shared/{secret}"})
