"""Renames, merges, archives and deletes a project."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from syncpoint.api.context import CurrentRequest, FormText
from syncpoint.api.rules import allow
from syncpoint.contract.corrections import Merge
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.contract.project import ProjectUpdate
from syncpoint.report import corrections as words
from syncpoint.store import projects
from syncpoint.trends import deletions, project_changes
from syncpoint.web.rendering import by_field, link, redirect, render

router = APIRouter(prefix="/projects/{project}")


@router.get("/manage", dependencies=[allow("admin")])
def manage_page(request: CurrentRequest, project: str) -> Response:
    return _page(request, project)


def _page(
    request: CurrentRequest, project_name: str, error: InvalidInputError | None = None, **typed: str
) -> Response:
    project = projects.describe(request.database, project_name)
    return render(
        request,
        "manage_project.html",
        project=project,
        form={"name": project.name, "into": ""} | typed,
        errors=by_field(error) if error else {},
        others=[other for other in projects.names(request.database) if other != project.name],
        undo_days=words.UNDO_DAYS,
    )


@router.post("/rename", dependencies=[allow("admin")])
def rename(request: CurrentRequest, project: str, name: FormText = "") -> Response:
    try:
        changes = validate(ProjectUpdate, {"name": name})
        renamed = project_changes.change(request.database, project, changes, request.caller.name)
    except InvalidInputError as error:
        is_a_project = name.strip() != project and projects.exists(request.database, name.strip())
        return _page(request, project, error, name=name, into=name if is_a_project else "")
    return redirect(link("projects", renamed.name))


@router.post("/forget-name", dependencies=[allow("admin")])
def forget_name(request: CurrentRequest, project: str, former: FormText) -> Response:
    name = projects.describe(request.database, project).name
    project_changes.forget_former_name(request.database, name, former, request.caller.name)
    return redirect(link("projects", name, "manage"))


@router.post("/archive", dependencies=[allow("admin")])
def archive(request: CurrentRequest, project: str, archived: Annotated[bool, Form()]) -> Response:
    project_changes.change(request.database, project, ProjectUpdate(archived=archived), request.caller.name)
    return redirect(link("projects", project))


@router.get("/merge", dependencies=[allow("admin")])
def ask_to_merge(request: CurrentRequest, project: str, into: str = "") -> Response:
    try:
        asked = validate(Merge, {"into": into, "dry_run": True})
        merged = project_changes.merge(request.database, project, asked, request.caller.name)
    except InvalidInputError as error:
        return _page(request, project, error, into=into)
    return render(
        request,
        "confirm.html",
        question=f"Merge {project} into {merged.project}?",
        sentences=words.merging(project, merged),
        fields={"into": merged.project},
        verb="Merge",
        back=link("projects", project, "manage"),
    )


@router.post("/merge", dependencies=[allow("admin")])
def merge(request: CurrentRequest, project: str, into: FormText = "") -> Response:
    try:
        merged = project_changes.merge(
            request.database, project, validate(Merge, {"into": into}), request.caller.name
        )
    except InvalidInputError as error:
        return _page(request, project, error, into=into)
    return redirect(link("projects", merged.project))


@router.get("/delete", dependencies=[allow("admin")])
def ask_to_delete(request: CurrentRequest, project: str) -> Response:
    deletion = deletions.delete_project(request.database, project, request.caller.name, dry_run=True)
    return render(
        request,
        "confirm.html",
        question=f"Delete the project {deletion.project}?",
        sentences=words.deleting(deletion),
        fields={"name": deletion.project},
        verb="Delete",
        back=link("projects", project, "manage"),
    )


@router.post("/delete", dependencies=[allow("admin")])
def delete(request: CurrentRequest, project: str, name: FormText) -> Response:
    """`name` is the one that the question showed."""
    if projects.describe(request.database, project).name != name:
        return redirect(link("projects", project, "delete"))
    deletions.delete_project(request.database, name, request.caller.name)
    return redirect("/deleted")
