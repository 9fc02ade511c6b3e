"""Routes that rename, join, archive and delete projects and benchmarks, and undo a deletion."""

from typing import Annotated

from fastapi import APIRouter, Query

from syncpoint.api.context import CurrentRequest, RawBody
from syncpoint.api.openapi import json_body
from syncpoint.api.rules import allow
from syncpoint.contract.corrections import (
    Benchmark,
    BenchmarkUpdate,
    Deletion,
    Merge,
    Merged,
    Rename,
    Renamed,
    SuggestedJoin,
    Undo,
)
from syncpoint.contract.job import Page
from syncpoint.contract.parsing import parse
from syncpoint.trends import analysis, benchmarks, deletions, project_changes, suggested_joins

router = APIRouter(prefix="/api/v1", tags=["projects"])

_CATCH_UP_SECONDS = 5

BenchmarkName = Annotated[str, Query(description="The benchmark's name")]
FormerName = Annotated[str, Query(description="The former name")]
DryRun = Annotated[bool, Query(description="Only says what would go, and deletes nothing")]


@router.delete("/projects/{project}", dependencies=[allow("admin")])
def delete_project(request: CurrentRequest, project: str, dry_run: DryRun = False) -> Deletion:
    """Deletes a project with its contents, and cancels its unfinished jobs. It can be undone for 7 days."""
    return deletions.delete_project(request.database, project, request.caller.name, dry_run)


@router.post("/projects/{project}/merge", dependencies=[allow("admin")], openapi_extra=json_body(Merge))
def merge_project(request: CurrentRequest, project: str, body: RawBody) -> Merged:
    """Moves all that a project has into another, which then answers to its name. It cannot be undone."""
    return project_changes.merge(request.database, project, parse(Merge, body), request.caller.name)


@router.delete("/projects/{project}/former-names", dependencies=[allow("admin", "project")], status_code=204)
def forget_project_name(request: CurrentRequest, project: str, name: FormerName) -> None:
    """Frees a project's former name. Requests that still use it no longer reach the project."""
    project_changes.forget_former_name(request.database, project, name, request.caller.name)


@router.get("/projects/{project}/benchmarks", dependencies=[allow("viewer", "project")])
def list_benchmarks(request: CurrentRequest, project: str) -> Page[Benchmark]:
    """Lists the names that have a history, with the archived ones."""
    return Page(items=benchmarks.listed(request.database, project), next=None)


@router.patch(
    "/projects/{project}/benchmarks",
    dependencies=[allow("submitter", "project")],
    openapi_extra=json_body(BenchmarkUpdate),
)
def archive_benchmark(request: CurrentRequest, project: str, name: BenchmarkName, body: RawBody) -> Benchmark:
    """Archives a benchmark, or brings it back."""
    archived = parse(BenchmarkUpdate, body).archived
    benchmarks.set_archived(request.database, project, name, archived, request.caller.name)
    return benchmarks.describe(request.database, project, name)


@router.delete("/projects/{project}/benchmarks", dependencies=[allow("admin", "project")])
def delete_benchmark(
    request: CurrentRequest, project: str, name: BenchmarkName, dry_run: DryRun = False
) -> Deletion:
    """Deletes a benchmark's histories, alerts and notes. Its jobs stay. It can be undone for 7 days."""
    return deletions.delete_benchmark(request.database, project, name, request.caller.name, dry_run)


@router.post(
    "/projects/{project}/benchmarks/rename",
    dependencies=[allow("admin", "project")],
    openapi_extra=json_body(Rename),
)
def rename_benchmark(request: CurrentRequest, project: str, body: RawBody) -> Renamed:
    """Renames a benchmark, or joins its history to an existing one's. A join cannot be undone."""
    return benchmarks.rename(request.database, project, parse(Rename, body), request.caller.name)


@router.get("/projects/{project}/benchmarks/suggested-joins", dependencies=[allow("viewer", "project")])
def list_suggested_joins(request: CurrentRequest, project: str) -> Page[SuggestedJoin]:
    """Lists the pairs in which one name stopped on the main branch as the other started."""
    analysis.catch_up(request.database, project, _CATCH_UP_SECONDS)
    return Page(items=suggested_joins.of_project(request.database, project), next=None)


@router.delete(
    "/projects/{project}/benchmarks/former-names", dependencies=[allow("admin", "project")], status_code=204
)
def forget_benchmark_name(request: CurrentRequest, project: str, name: FormerName) -> None:
    """Frees a benchmark's former name. The next result under it starts a history of its own."""
    benchmarks.forget_former_name(request.database, project, name, request.caller.name)


@router.get("/deletions", dependencies=[allow("admin", "filtered")])
def list_deletions(request: CurrentRequest) -> Page[Deletion]:
    """Lists the deleted projects and benchmarks that can still be restored, newest first."""
    return Page(items=deletions.undoable(request.database, request.caller.project), next=None)


@router.post(
    "/deletions/{deletion_id}/undo",
    dependencies=[allow("admin", "filtered")],
    openapi_extra=json_body(Undo, is_required=False),
)
def undo_deletion(request: CurrentRequest, deletion_id: str, body: RawBody) -> Deletion:
    """Restores a deleted project or benchmark. The response has the name that it has now."""
    name, caller = parse(Undo, body or b"{}").name, request.caller
    return deletions.undo(request.database, deletion_id, name, caller.name, caller.project)
