"""Uploads another tool's result file."""

from typing import Annotated, get_args

from fastapi import APIRouter, Form, Request, Response, UploadFile
from pydantic import BaseModel

from syncpoint.access import callers
from syncpoint.api.context import CurrentCaller, CurrentService, Service
from syncpoint.contract.parsing import InvalidInputError, checked_project, invalid, validate
from syncpoint.contract.points import FileFormat, ImportChoices, Stored
from syncpoint.store import projects
from syncpoint.store.database import NotFoundError
from syncpoint.trends import ingestion
from syncpoint.web.rendering import by_field, render

router = APIRouter()


class _Form(BaseModel):
    file: UploadFile | str = ""
    project: str = ""
    commit: str = ""
    time: str = ""
    branch: str = ""
    device: str = ""
    unit: str = ""
    direction: str = ""
    date_order: str = ""
    decimal: str = ""
    format: str = ""

    def choices(self) -> ImportChoices:
        given = {name: text.strip() for name, text in self.model_dump(exclude={"file", "project"}).items()}
        lists = {
            name: [line for line in given[name].splitlines() if line.strip()]
            for name in ("unit", "direction")
        }
        return validate(ImportChoices, {name: text for name, text in given.items() if text} | lists)


@router.get("/import")
def import_page(request: Request, service: CurrentService, project: str = "") -> Response:
    return _page(request, service, _Form(project=project), {}, None)


@router.post("/import")
def upload(
    request: Request, service: CurrentService, caller: CurrentCaller, form: Annotated[_Form, Form()]
) -> Response:
    try:
        project, choices = checked_project(form.project), form.choices()
        if isinstance(form.file, str) or not form.file.filename:
            raise invalid("file", "Choose a file.")
        callers.must_find_or_create(service.database, caller, project)
        with service.imports.taken():
            stored = ingestion.add_file(
                service.database, project, form.file.file.read(), choices, caller.name
            )
    except InvalidInputError as error:
        return _page(request, service, form, by_field(error), None)
    except NotFoundError as error:
        return _page(request, service, form, {"project": str(error)}, None)
    return _page(request, service, form.model_copy(update={"project": project}), {}, stored)


def _page(
    request: Request, service: Service, form: _Form, errors: dict[str, str], stored: Stored | None
) -> Response:
    return render(
        request,
        "import.html",
        422 if errors else 200,
        form=form,
        errors=errors,
        stored=stored,
        projects=projects.names(service.database),
        formats=[(name, name) for name in get_args(FileFormat)],
    )
