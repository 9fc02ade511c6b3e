"""Lists a project's imports, undoes and restores one, and changes an imported metric's direction."""

from fastapi import APIRouter, Response

from syncpoint.api.context import CurrentRequest, FormText, RowCursor, RowId
from syncpoint.api.rules import allow
from syncpoint.contract.corrections import UNDO_PERIOD
from syncpoint.contract.imports import MOST_BENCHMARKS_NAMED, DirectionChange
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.report import imports as words
from syncpoint.trends import directions, imports
from syncpoint.web.rendering import by_field, link, on_this_site, redirect, render

router = APIRouter(prefix="/projects/{project}")

_PAGE_SIZE = 50


@router.get("/imports", dependencies=[allow("viewer")])
def list_imports(request: CurrentRequest, project: str, cursor: RowCursor = None) -> Response:
    page = imports.newest(request.database, project, cursor, _PAGE_SIZE)
    context = {"project": project, "words": words, "days": UNDO_PERIOD.days}
    return render(request, "imports.html", page=page, is_first=cursor is None, **context)


@router.get("/imports/{import_id}", dependencies=[allow("viewer")])
def import_record(request: CurrentRequest, project: str, import_id: RowId) -> Response:
    return _record(request, project, import_id, {})


@router.post("/imports/{import_id}/undo", dependencies=[allow("submitter")])
def undo(request: CurrentRequest, project: str, import_id: RowId) -> Response:
    imports.undo(request.database, project, import_id, request.caller.name)
    return redirect(link("projects", project, "imports", import_id))


@router.post("/imports/{import_id}/restore", dependencies=[allow("submitter")])
def restore(request: CurrentRequest, project: str, import_id: RowId) -> Response:
    try:
        imports.restore(request.database, project, import_id, request.caller.name)
    except InvalidInputError as error:
        return _record(request, project, import_id, by_field(error))
    return redirect(link("projects", project, "imports", import_id))


@router.post("/direction", dependencies=[allow("submitter")])
def change_direction(
    request: CurrentRequest,
    project: str,
    metric: FormText = "",
    direction: FormText = "",
    benchmark: FormText = "",
    back: FormText = "",
) -> Response:
    wanted = validate(
        DirectionChange, {"metric": metric, "direction": direction, "benchmark": benchmark or None}
    )
    directions.change(request.database, project, wanted, request.caller.name)
    return redirect(on_this_site(back, link("projects", project)))


def _record(request: CurrentRequest, project: str, import_id: int, errors: dict[str, str]) -> Response:
    found = imports.find(request.database, project, import_id)
    return render(
        request,
        "import_record.html",
        project=project,
        one=found,
        words=words,
        errors=errors,
        most_named=MOST_BENCHMARKS_NAMED,
    )
