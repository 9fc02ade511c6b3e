"""Renames, joins, archives and deletes a benchmark."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from syncpoint.api.context import CurrentRequest, FormText
from syncpoint.api.rules import allow
from syncpoint.contract.corrections import Rename
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.report import corrections as words
from syncpoint.store import projects
from syncpoint.trends import benchmarks, deletions
from syncpoint.web.rendering import by_field, link, redirect, render

router = APIRouter(prefix="/projects/{project}/benchmark")


@router.get("", dependencies=[allow("submitter")])
def manage_page(request: CurrentRequest, project: str, name: str) -> Response:
    return _page(request, project, name, name)


def _page(
    request: CurrentRequest, project: str, name: str, to: str, error: InvalidInputError | None = None
) -> Response:
    return render(
        request,
        "manage_benchmark.html",
        project=projects.describe(request.database, project).name,
        benchmark=benchmarks.describe(request.database, project, name),
        form={"to": to},
        errors=by_field(error) if error else {},
        others=[one.name for one in benchmarks.listed(request.database, project) if one.name != name],
        undo_days=words.UNDO_DAYS,
    )


@router.get("/rename", dependencies=[allow("admin")])
def ask_to_rename(request: CurrentRequest, project: str, name: str, to: str = "") -> Response:
    try:
        asked = validate(Rename, {"from": name, "to": to, "dry_run": True})
        renamed = benchmarks.rename(request.database, project, asked, request.caller.name)
    except InvalidInputError as error:
        return _page(request, project, name, to, error)
    verb = "Join" if renamed.joined else "Rename"
    return render(
        request,
        "confirm.html",
        question=f"{verb} {name} to {renamed.benchmark}?",
        sentences=words.renaming(renamed),
        fields={"name": name, "to": renamed.benchmark},
        verb=verb,
        back=link("projects", project, "benchmark", name=name),
    )


@router.post("/rename", dependencies=[allow("admin")])
def rename(request: CurrentRequest, project: str, name: FormText, to: FormText = "") -> Response:
    try:
        asked = validate(Rename, {"from": name, "to": to})
        benchmarks.rename(request.database, project, asked, request.caller.name)
    except InvalidInputError as error:
        return _page(request, project, name, to, error)
    return redirect(link("projects", project))


@router.post("/forget-name", dependencies=[allow("admin")])
def forget_name(request: CurrentRequest, project: str, name: FormText, former: FormText) -> Response:
    benchmarks.forget_former_name(request.database, project, former, request.caller.name)
    return redirect(link("projects", project, "benchmark", name=name))


@router.post("/archive", dependencies=[allow("submitter")])
def archive(
    request: CurrentRequest, project: str, name: FormText, archived: Annotated[bool, Form()]
) -> Response:
    benchmarks.set_archived(request.database, project, name, archived, request.caller.name)
    return redirect(link("projects", project, "benchmark", name=name))


@router.get("/delete", dependencies=[allow("admin")])
def ask_to_delete(request: CurrentRequest, project: str, name: str) -> Response:
    deletion = deletions.delete_benchmark(request.database, project, name, request.caller.name, dry_run=True)
    return render(
        request,
        "confirm.html",
        question=f"Delete {name} from {deletion.project}?",
        sentences=words.deleting(deletion),
        fields={"name": name},
        verb="Delete",
        back=link("projects", project, "benchmark", name=name),
    )


@router.post("/delete", dependencies=[allow("admin")])
def delete(request: CurrentRequest, project: str, name: FormText) -> Response:
    deletions.delete_benchmark(request.database, project, name, request.caller.name)
    return redirect("/deleted")
