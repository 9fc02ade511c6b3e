"""Routes that import a file, list, undo and restore imports, and change an imported metric's direction."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from syncpoint.api.context import CurrentRequest, RawBody, RowCursor, RowId
from syncpoint.api.errors import Error
from syncpoint.api.openapi import file_body, json_body
from syncpoint.api.rules import allow
from syncpoint.contract.imports import ChangedDirection, DirectionChange, Import, Replaceable, UndoneImport
from syncpoint.contract.job import Page
from syncpoint.contract.mapping import Mapped, RefusedFileError, StoredFile
from syncpoint.contract.parsing import checked_project, parse
from syncpoint.contract.points import ImportChoices
from syncpoint.sources.archive import MAX_ARCHIVE_BYTES
from syncpoint.trends import directions, imports, ingestion

router = APIRouter(prefix="/api/v1/projects/{project}", tags=["history"])


class RefusedFile(Error):
    mapping: list[Mapped] = Field(default_factory=list, description="As much of it as could be read")
    replaces: list[Replaceable] = Field(default_factory=list, description="What `replace=true` would replace")


@router.post(
    "/imports",
    dependencies=[allow("submitter", "project", max_bytes=MAX_ARCHIVE_BYTES, creates_project=True)],
    response_model=StoredFile,
    responses={422: {"model": RefusedFile}},
    openapi_extra=file_body(),
)
def import_file(
    request: CurrentRequest, project: str, choices: Annotated[ImportChoices, Query()], body: RawBody
) -> StoredFile | Response:
    """Stores another tool's result file, or a CSV file, completely or not at all."""
    try:
        with request.service.files.turn(len(body)):
            return ingestion.add_file(
                request.database, checked_project(project), body, choices, request.caller.name
            )
    except RefusedFileError as error:
        refusal = RefusedFile(
            message=str(error), fields=error.fields, mapping=error.mapping, replaces=error.replaces
        )
        return JSONResponse(refusal.model_dump(mode="json"), 422)


@router.get("/imports", dependencies=[allow("viewer", "project")])
def list_imports(
    request: CurrentRequest,
    project: str,
    cursor: RowCursor = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> Page[Import]:
    """Lists the files and the batches of points that were added, newest first, also the undone ones."""
    return imports.newest(request.database, project, cursor, limit)


@router.get("/imports/{import_id}", dependencies=[allow("viewer", "project")])
def get_import(request: CurrentRequest, project: str, import_id: RowId) -> UndoneImport:
    """Returns an import, with what undoing it would take along."""
    return imports.find(request.database, project, import_id)


@router.delete("/imports/{import_id}", dependencies=[allow("submitter", "project")])
def undo_import(
    request: CurrentRequest,
    project: str,
    import_id: RowId,
    dry_run: Annotated[bool, Query(description="Says what would go, and changes nothing")] = False,
) -> UndoneImport:
    """Removes the figures that an import added. It can be restored until `undo_until`."""
    if dry_run:
        return imports.find(request.database, project, import_id)
    return imports.undo(request.database, project, import_id, request.caller.name)


@router.post("/imports/{import_id}/restore", dependencies=[allow("submitter", "project")])
def restore_import(request: CurrentRequest, project: str, import_id: RowId) -> Import:
    """Brings back an undone or replaced import. An import that took its place must be undone first."""
    return imports.restore(request.database, project, import_id, request.caller.name)


@router.patch(
    "/metrics", dependencies=[allow("submitter", "project")], openapi_extra=json_body(DirectionChange)
)
def change_direction(request: CurrentRequest, project: str, body: RawBody) -> ChangedDirection:
    """Sets whether lower or higher is better for an imported metric. Its alerts and trends follow."""
    return directions.change(request.database, project, parse(DirectionChange, body), request.caller.name)
