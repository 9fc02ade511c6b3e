"""Uploads another tool's result file, and shows how it is read so that the user can correct that."""

from collections.abc import Sequence
from typing import Annotated, get_args

from fastapi import APIRouter, Form, Response, UploadFile
from pydantic import BaseModel

from syncpoint.access import callers
from syncpoint.api.context import CurrentRequest
from syncpoint.api.rules import allow
from syncpoint.contract.corrections import UNDO_PERIOD
from syncpoint.contract.imports import Replaceable
from syncpoint.contract.mapping import Mapped, Question, RefusedFileError, StoredFile
from syncpoint.contract.parsing import InvalidInputError, checked_project, invalid, validate
from syncpoint.contract.points import FileFormat, ImportChoices, file_name
from syncpoint.report import imports as words
from syncpoint.report.mapping import ROLES, previewed
from syncpoint.sources.archive import MAX_ARCHIVE_BYTES
from syncpoint.store import projects
from syncpoint.store.database import NotFoundError
from syncpoint.trends import ingestion
from syncpoint.web import new_project
from syncpoint.web.rendering import by_field, render

router = APIRouter()

# Each sends four fields, and a form may have a thousand. Further rows are answered in the text boxes.
_MAX_EDITABLE_ROWS = 200


class _ImportForm(BaseModel):
    file: UploadFile | str = ""
    project: str = ""
    new_project: str = ""
    commit: str = ""
    time: str = ""
    branch: str = ""
    device: str = ""
    benchmark: str = ""
    column: str = ""
    unit: str = ""
    direction: str = ""
    date_order: str = ""
    decimal: str = ""
    format: str = ""
    dry_run: str = ""
    replace: str = ""
    # The mapping's table, with one entry a row in each list.
    row_name: list[str] = []
    row_column: list[str] = []
    row_unit: list[str] = []
    row_direction: list[str] = []

    def answers(self, field: Question) -> list[str]:
        """Collects the answers from the field's text box and from the table, as NAME=VALUE."""
        rows = zip(self.row_name, getattr(self, f"row_{field}"), strict=False)
        lines = [
            *getattr(self, field).splitlines(),
            *(f"{name}={text}" for name, text in rows if text.strip()),
        ]
        return list(dict.fromkeys(line.strip() for line in lines if line.strip()))

    def choices(self) -> ImportChoices:
        given = {name: getattr(self, name).strip() for name in ImportChoices.model_fields if name != "name"}
        if not isinstance(self.file, str):
            given["name"] = file_name(self.file.filename or "")
        lists = {field: self.answers(field) for field in get_args(Question)}
        return validate(ImportChoices, {name: text for name, text in given.items() if text} | lists)


@router.get("/import", dependencies=[allow("submitter")])
def import_page(request: CurrentRequest, project: str = "") -> Response:
    return _page(request, _ImportForm(project=project), {})


@router.post("/import", dependencies=[allow("submitter", max_bytes=MAX_ARCHIVE_BYTES)])
def upload(request: CurrentRequest, form: Annotated[_ImportForm, Form()]) -> Response:
    try:
        project, choices = checked_project(form.project), form.choices()
        if isinstance(form.file, str) or not form.file.filename:
            raise invalid("file", "Choose a file.")
        callers.require_existing_or_creatable(request.database, request.caller, project)
        if not choices.dry_run:
            new_project.check(request.database, project, form.new_project)
        with request.service.files.turn(form.file.size or 0):
            data = form.file.file.read()
            answer = ingestion.add_file(request.database, project, data, choices, request.caller.name)
    except RefusedFileError as error:
        return _page(request, form, by_field(error), error.mapping, offers=error.replaces)
    except InvalidInputError as error:
        return _page(request, form, by_field(error))
    except NotFoundError as error:
        return _page(request, form, {"project": str(error)})
    form = form.model_copy(update={"project": project, "dry_run": "true" if choices.dry_run else ""})
    return _page(request, form, {}, answer.mapping, answer, answer.replaces if choices.dry_run else ())


def _page(
    request: CurrentRequest,
    form: _ImportForm,
    errors: dict[str, str],
    mapping: Sequence[Mapped] = (),
    answer: StoredFile | None = None,
    offers: Sequence[Replaceable] = (),
) -> Response:
    stored = None if form.dry_run else answer
    editable = [] if stored else mapping[:_MAX_EDITABLE_ROWS]
    # Each answer is shown once: in its row if there is one, and otherwise in its text box.
    given = [dict.fromkeys(get_args(Question), "") for _ in mapping]
    boxes = {}
    for field in get_args(Question):
        # The next file may have other columns, and an answer that names none of them would refuse it.
        lines = [line for line in form.answers(field) if not (stored and "=" in line)]
        for row, its_answers in zip(editable, given, strict=False):
            found = [line for line in lines if line.rpartition("=")[0] == row.name]
            if found and _fits_the_row(field, value := found[-1].rpartition("=")[2].strip(), row):
                its_answers[field] = value
                lines.remove(found[-1])
        boxes[field] = "\n".join(lines)
    # With a table to answer in, these questions are shown above it.
    questions = {field: errors[field] for field in get_args(Question) if editable and field in errors}
    return render(
        request,
        "import.html",
        422 if errors else 200,
        # The answer is for this file and these choices, and must not carry over to the next.
        form=form.model_copy(update=boxes | {"replace": ""}),
        errors={field: text for field, text in errors.items() if field not in questions},
        questions=questions,
        offers=offers,
        words=words,
        days=UNDO_PERIOD.days,
        stored=stored,
        preview=previewed(answer) if answer and not stored else None,
        notes=answer.notes if answer else [],
        rows=list(zip(mapping, given, strict=True)),
        editable_rows=len(editable),
        roles=ROLES,
        projects=projects.names(request.database),
        formats=[(name, name) for name in get_args(FileFormat)],
    )


def _fits_the_row(field: Question, value: str, row: Mapped) -> bool:
    """Says whether the row's control can show this answer."""
    if field == "column":
        return row.is_column and value in ROLES
    return field == "unit" or value in ("lower", "higher")
