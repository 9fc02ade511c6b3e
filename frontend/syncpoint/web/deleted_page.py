"""Lists the deleted projects and benchmarks, and restores one."""

from fastapi import APIRouter, Response

from syncpoint.api.context import CurrentRequest, FormText
from syncpoint.api.rules import allow
from syncpoint.contract.corrections import Undo
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.report import corrections as words
from syncpoint.trends import deletions
from syncpoint.web.rendering import by_field, link, redirect, render

router = APIRouter(prefix="/deleted")


@router.get("", dependencies=[allow("admin")])
def deleted_page(request: CurrentRequest) -> Response:
    return _page(request, {})


@router.post("/{deletion_id}/undo", dependencies=[allow("admin")])
def undo(request: CurrentRequest, deletion_id: str, name: FormText = "") -> Response:
    try:
        wanted = validate(Undo, {"name": name or None}).name
        restored = deletions.undo(request.database, deletion_id, wanted, request.caller.name)
    except InvalidInputError as error:
        return _page(request, by_field(error), deletion_id, name)
    return redirect(link("projects", restored.project))


def _page(
    request: CurrentRequest, errors: dict[str, str], asked: str | None = None, name: str = ""
) -> Response:
    """`asked` is the deletion that needs a name."""
    return render(
        request,
        "deleted.html",
        deletions=[(one, words.contents(one.contents)) for one in deletions.undoable(request.database)],
        errors=errors,
        asked=asked,
        form={"name": name},
        undo_days=words.UNDO_DAYS,
    )
