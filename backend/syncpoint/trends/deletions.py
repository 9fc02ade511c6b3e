"""Deletes a project or a benchmark, undoes that, and purges it once the time for undoing is over.

`store/deleted_rows.py` hides it meanwhile.
"""

import logging
import secrets

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from syncpoint.contract.actions import ActionKind
from syncpoint.contract.corrections import UNDO_PERIOD, Contents, Deletion
from syncpoint.contract.parsing import invalid, validate
from syncpoint.contract.project import ProjectUpdate
from syncpoint.store import audit_log, cancelling, deleted_rows, points, projects, purging
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import (
    Base,
    DeletionRow,
    FormerBenchmarkNameRow,
    FormerProjectNameRow,
    JobRow,
    ProjectRow,
    SeriesRow,
    TokenRow,
    TrendRow,
    now,
)
from syncpoint.trends import benchmarks, contents, import_effects

_log = logging.getLogger(__name__)


def delete_project(database: Database, name: str, author: str, dry_run: bool = False) -> Deletion:
    """Cancels its unfinished jobs, and frees its name. Its tokens stop working."""
    with database.transaction() as session:
        project = projects.find_by_own_name(session, name)
        row = _new(project, project.name, True, contents.of_project(session, project), author)
        if dry_run:
            return _describe(row, project).model_copy(update={"id": None})
        # Jobs before the project, as a worker locks them.
        cancelling.cancel(session, author, JobRow.project_id == project.id)
        # No worker or sweeper can end a hidden job. A worker stops once its job is no longer running.
        running = update(JobRow).filter_by(project_id=project.id, status="running")
        session.connection().execute(running.values(status="cancelled", activity="", finished_at=now()))
        project = projects.find_and_lock(session, name)
        if (project.id, project.name) != (row.project_id, name):
            raise NotFoundError(f"{name} has just been renamed, merged or deleted, so nothing was changed.")
        import_effects.check_settled(session, project.id, "project")
        # An analysis that is under way must store nothing.
        points.mark_changed(
            session, session.scalars(select(TrendRow.id).filter_by(project_id=project.id)).all()
        )
        projects.set_name(session, project, projects.name_while_deleted(project.name, row.id))
        session.add(row)
        _record_for_project(session, project, author, "deleted")
        return _describe(row, project)


def delete_benchmark(
    database: Database, project_name: str, name: str, author: str, dry_run: bool = False
) -> Deletion:
    """Its jobs stay, since they may have other benchmarks. A later result starts a new history."""
    with database.transaction() as session:
        project = (projects.find if dry_run else projects.find_and_lock)(session, project_name)
        benchmarks.require(session, project, name)
        row = _new(project, name, False, contents.of_benchmark(session, project.id, name), author)
        if dry_run:
            return _describe(row, project).model_copy(update={"id": None})
        benchmarks.Move(session, project.id, name, row.id, "name").apply(is_deletion=True)
        session.add(row)
        audit_log.record(session, project.id, author, "deleted", name)
        return _describe(row, project)


def _new(project: ProjectRow, name: str, is_project: bool, counted: Contents, author: str) -> DeletionRow:
    return DeletionRow(
        id=secrets.token_hex(8),
        project_id=project.id,
        is_project=is_project,
        name=name,
        contents=counted.model_dump(),
        deleted_by=author,
        deleted_at=now(),
        undo_until=now() + UNDO_PERIOD,
    )


def _record_for_project(session: Session, project: ProjectRow, author: str, kind: ActionKind) -> None:
    """Also outside the project, whose own log goes with it."""
    for project_id in (project.id, None):
        audit_log.record(session, project_id, author, kind, None, projects.name_before_deletion(project.name))


def _describe(row: DeletionRow, project: ProjectRow) -> Deletion:
    if row.is_project:
        return row.to_document(Deletion, project=row.name, benchmark=None)
    return row.to_document(Deletion, project=project.name, benchmark=row.name)


def undoable(database: Database, project: str | None = None) -> list[Deletion]:
    """Lists the deletions that can be undone, newest first: all, or those of one project's benchmarks."""
    query = select(DeletionRow, ProjectRow).join(ProjectRow).where(DeletionRow.undo_until > now())
    with database.reading() as session:
        if project:
            query = query.where(DeletionRow.project_id == projects.find(session, project).id)
        deleted_rows.show(session)
        return [
            _describe(row, its_project)
            for row, its_project in session.execute(query.order_by(DeletionRow.deleted_at.desc()))
            if row.is_project or not projects.is_deleted(its_project.name)
        ]


def undo(
    database: Database, deletion_id: str, name: str | None, author: str, only_in: str | None = None
) -> Deletion:
    """Returns it with the name that it has now. Cancelled jobs stay cancelled.

    `only_in` is the project of a project's token.
    """
    with database.transaction() as session:
        deleted_rows.show(session)
        row = _locked(session, deletion_id)
        project = row and session.get_one(ProjectRow, row.project_id)
        if not (row and project) or row.undo_until <= now() or only_in not in (None, project.name):
            raise NotFoundError(f"There is no deletion with the id {deletion_id!r} that can still be undone.")
        session.delete(row)
        session.flush()
        deleted_rows.show(session, False)
        restore = _restore_project if row.is_project else _restore_benchmark
        restored = {
            "project" if row.is_project else "benchmark": restore(session, row, project, name, author)
        }
        return _describe(row, project).model_copy(update=restored)


def _locked(session: Session, deletion_id: str) -> DeletionRow | None:
    if project_id := session.scalar(select(DeletionRow.project_id).filter_by(id=deletion_id)):
        projects.lock(session, project_id)
    return session.get(DeletionRow, deletion_id)


def _restore_project(
    session: Session, row: DeletionRow, project: ProjectRow, wanted: str | None, author: str
) -> str:
    name = validate(ProjectUpdate, {"name": wanted}).name or row.name
    if projects.named(session, name) not in (None, project):
        advice = "restore this one under another name; you can then merge the two"
        raise invalid("name", f"{name!r} is now another project's name, so {advice}")
    projects.set_name(session, project, name)
    # Its former names were free while it was deleted.
    for taken in (select(ProjectRow.name), select(TokenRow.project)):
        former = delete(FormerProjectNameRow).filter_by(project_id=project.id)
        session.connection().execute(former.where(FormerProjectNameRow.name.in_(taken)))
    _record_for_project(session, project, author, "undeleted")
    return name


def _restore_benchmark(
    session: Session, row: DeletionRow, project: ProjectRow, wanted: str | None, author: str
) -> str:
    if projects.is_deleted(project.name):
        raise NotFoundError("This benchmark's project has been deleted too. Undo that first.")
    name = wanted or row.name
    benchmarks.check_not_a_former_name(session, project.id, name, "name", unless_of=row.id)
    if not wanted and benchmarks.exists(session, project.id, name):
        advice = "give that name to join the two histories, or another to keep them apart"
        raise invalid("name", f"{name!r} has had new results since it was deleted; {advice}")
    benchmarks.Move(session, project.id, row.id, name, "name").apply()
    # Its former names were free while it was deleted.
    taken = FormerBenchmarkNameRow.name.in_(select(SeriesRow.benchmark).filter_by(project_id=project.id))
    session.execute(
        delete(FormerBenchmarkNameRow).filter_by(project_id=project.id, benchmark=name).where(taken)
    )
    audit_log.record(
        session, project.id, author, "undeleted", row.name, None if name == row.name else f"as {name}"
    )
    return name


def purge_due(database: Database) -> None:
    with database.reading() as session:
        deleted_rows.show(session)
        due = session.scalars(select(DeletionRow.id).where(DeletionRow.undo_until <= now())).all()
    for deletion_id in due:
        with database.transaction() as session:
            deleted_rows.show(session)
            # Waits for an undo that began just in time.
            row = _locked(session, deletion_id)
        if row:
            (_purge_project if row.is_project else _purge_benchmark)(database, row)
            _log.info("Purged %s, which %s deleted", row.name, row.deleted_by)


def _purge_project(database: Database, row: DeletionRow) -> None:
    with database.transaction() as session:
        tokens = update(TokenRow).filter_by(
            project=projects.name_while_deleted(row.name, row.id), revoked_at=None
        )
        session.execute(tokens.values(revoked_at=now()))
    table, deletions = Base.metadata.tables["projects"], Base.metadata.tables["deletions"]
    purging.remove_dependants(database, table, table.c.id == row.project_id, spared=deletions)
    # Together, since the deletion is what hides the project.
    with database.transaction() as session:
        session.execute(delete(DeletionRow).filter_by(project_id=row.project_id))
        session.execute(delete(ProjectRow).filter_by(id=row.project_id))


def _purge_benchmark(database: Database, row: DeletionRow) -> None:
    """Its results keep the id of a series that is gone, which links to nothing."""
    for table in Base.metadata.sorted_tables:
        if {"project_id", "benchmark"} <= set(table.c.keys()):
            purging.remove(
                database, table, (table.c.project_id == row.project_id) & (table.c.benchmark == row.id)
            )
    with database.transaction() as session:
        session.execute(delete(DeletionRow).filter_by(id=row.id))
