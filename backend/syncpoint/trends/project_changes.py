"""Changes a project's settings and name, archives it, and merges it into another."""

from dataclasses import replace

from sqlalchemy import Select, delete, func, select, update
from sqlalchemy.orm import Session, aliased

from syncpoint.access import share_links
from syncpoint.contract.actions import ActionKind
from syncpoint.contract.corrections import Merge, Merged
from syncpoint.contract.parsing import invalid
from syncpoint.contract.project import Project, ProjectUpdate
from syncpoint.store import audit_log, deleted_rows, former_names, point_keys, projects, series
from syncpoint.store.database import Database, NotFoundError, changed_rows, upsert
from syncpoint.store.tables import (
    AlertRow,
    ArchivedBenchmarkRow,
    Base,
    DeletionRow,
    FormerBenchmarkNameRow,
    FormerProjectNameRow,
    JobRow,
    MuteRow,
    NoteRow,
    PointRow,
    ProjectRow,
    ResultRow,
    RunRow,
    ScheduleRow,
    SeriesRow,
    TokenRow,
    TrendRow,
    WebhookRow,
)
from syncpoint.store.tables.jobs import IS_UNFINISHED
from syncpoint.trends import contents, import_effects, triage
from syncpoint.trends.series_moves import Moves

# A merge is one transaction, for which SQLite's other writers wait.
_MOST_MERGED = {"results": 20_000, "figures": 100_000, "trends": 5_000}


def change(database: Database, name: str, changes: ProjectUpdate, author: str) -> Project:
    with database.transaction() as session:
        project = projects.find_and_lock(session, name)
        share_links.allow(session, project, changes.share_links, author)
        for field, value in changes.model_dump(exclude_none=True, exclude={"name", "archived"}).items():
            setattr(project, field, None if value == "" else value)
        if changes.name not in (None, project.name):
            _rename(session, project, changes.name or "", author)
        if changes.archived not in (None, project.archived):
            project.archived = not project.archived
            triage.update_statuses(session, project.id)
            kind: ActionKind = "archived" if project.archived else "unarchived"
            audit_log.record(session, project.id, author, kind, None)
        return projects.document(session, project)


def _rename(session: Session, project: ProjectRow, name: str, author: str) -> None:
    other = projects.named(session, name)
    if other and other.name == name:
        raise invalid("name", f"is another project's; to make the two one, merge {project.name} into it")
    if other and other is not project:
        advice = "choose another, or forget that former name first"
        raise invalid("name", f"is a former name of {other.name!r}, which gets its results; {advice}")
    audit_log.record(session, project.id, author, "renamed", None, f"from {project.name} to {name}")
    _keep_former_name(session, project.name, project.id)
    projects.set_name(session, project, name)


def _keep_former_name(session: Session, name: str, project_id: int) -> None:
    upsert(session, FormerProjectNameRow, ["name"], [{"name": name, "project_id": project_id}])


def forget_former_name(database: Database, project_name: str, name: str, author: str) -> None:
    """Frees the name for another project. Requests that still use it no longer reach this one."""
    with database.transaction() as session:
        project = projects.find_and_lock(session, project_name)
        if not changed_rows(
            session, delete(FormerProjectNameRow).filter_by(project_id=project.id, name=name)
        ):
            raise NotFoundError(f"{project.name} has no former name {name!r}.")
        audit_log.record(session, project.id, author, "forgot_name", None, name)


def merge(database: Database, name: str, request: Merge, author: str) -> Merged:
    """Moves all that the project has into the other, which then answers to its name too."""
    with database.transaction() as session:
        source, target = _both(session, name, request.into)
        if not request.dry_run:
            # Jobs before projects, as a worker locks them when it stores a result.
            unfinished = update(JobRow).filter_by(project_id=source.id).where(IS_UNFINISHED)
            session.connection().execute(unfinished.values(done=JobRow.done))
            for project_id in (locked := sorted((source.id, target.id))):
                if project_id == source.id:
                    projects.lock_for_removal(session, project_id)
                else:
                    projects.lock(session, project_id)
            session.expire_all()
            source, target = _both(session, name, request.into)
            if sorted((source.id, target.id)) != locked:
                raise invalid("into", "one of the two projects has just been merged or deleted; try again")
        _check_mergeable(session, source, target)
        counted, names = contents.of_project(session, source), former_names.BenchmarkNames(session, target.id)
        deleted_rows.show(session)
        rows = session.scalars(select(SeriesRow).filter_by(project_id=source.id))
        keys = {row: names.current(replace(series.key_of(row), project_id=target.id)) for row in rows}
        deleted = set(session.scalars(select(DeletionRow.id).filter_by(project_id=source.id)))
        moves, hidden = (
            Moves(
                session,
                {row: key for row, key in keys.items() if (row.benchmark in deleted) == is_deleted},
                "into",
            )
            for is_deleted in (False, True)
        )
        if not request.dry_run:
            _adopt_point_keys(session, source.id, target.id)
        overlap = moves.overlap()
        if not request.dry_run:
            _drop_duplicates(session, source.id, target.id)
            moves.apply()
            hidden.apply(is_deletion=True)
            for former in names.former.values():
                notes = update(NoteRow).filter_by(project_id=source.id, benchmark=former.name)
                session.execute(notes.values(benchmark=former.benchmark))
                former_names.redirect(session, source.id, former.name, former.benchmark, former.files)
            audit_log.record(session, target.id, author, "merged", None, f"{source.name} into {target.name}")
            _hand_over(session, source, target)
            triage.update_statuses(session, target.id)
        return Merged(
            project=target.name, contents=counted, joined_series=overlap.series, shared_points=overlap.points
        )


def _both(session: Session, name: str, into: str) -> tuple[ProjectRow, ProjectRow]:
    source, target = projects.find_by_own_name(session, name), projects.named(session, into)
    if target is None:
        raise invalid("into", f"there is no project named {into!r}; rename {source.name} instead")
    if target is source:
        raise invalid("into", "is this project itself")
    return source, target


def _check_mergeable(session: Session, source: ProjectRow, target: ProjectRow) -> None:
    for project in (source, target):
        import_effects.check_settled(session, project.id, "into")
    names = select(ScheduleRow.name)
    taken = ScheduleRow.name.in_(names.filter_by(project_id=target.id))
    if name := session.scalar(names.filter_by(project_id=source.id).where(taken).limit(1)):
        raise invalid("into", f"also has a schedule named {name!r}; remove one of the two first")
    rows = {
        "results": select(ResultRow.id).join(JobRow).where(JobRow.project_id == source.id),
        "figures": select(PointRow.id).join(TrendRow).where(TrendRow.project_id == source.id),
        "trends": select(TrendRow.id).where(TrendRow.project_id == source.id),
    }
    for noun, most in _MOST_MERGED.items():
        if session.scalar(rows[noun].offset(most).limit(1)):
            raise invalid(
                "into",
                f"{source.name} has more than {most:,} {noun}, which is the limit for a merge; "
                "merge the smaller project into the larger, and then rename that",
            )


def _adopt_point_keys(session: Session, source_id: int, target_id: int) -> None:
    """One project may know a commit by its full hash, and the other by an abbreviation."""
    trends = select(TrendRow.id).filter_by(project_id=source_id)
    stored = select(PointRow.point_key, func.max(PointRow.commit)).where(PointRow.trend_id.in_(trends))
    commits = {
        key: commit
        for key, commit in session.execute(stored.group_by(PointRow.point_key))
        if commit and point_keys.is_commit(key)
    }
    adopted = point_keys.of_commits(session, target_id, commits.values())
    in_use = set(commits)
    columns = (RunRow.point_key, PointRow.point_key)
    for key, commit in commits.items():
        if adopted[commit] not in in_use:
            in_use.add(adopted[commit])
            for column in (
                *columns,
                AlertRow.point_key,
                AlertRow.previous_point_key,
                AlertRow.recovered_point_key,
            ):
                own = update(column.class_).where(column == key, column.class_.trend_id.in_(trends))
                session.connection().execute(own.values({column: adopted[commit]}))


def _drop_duplicates(session: Session, source_id: int, target_id: int) -> None:
    """Where both projects have something, the one that remains decides."""
    write = session.connection().execute

    def of_target(table: type[Base], column: str) -> Select[str]:
        other = aliased(table)
        return select(getattr(other, column)).filter_by(project_id=target_id)

    for column, taken in (
        (MuteRow.benchmark, of_target(SeriesRow, "benchmark")),
        (ArchivedBenchmarkRow.benchmark, of_target(SeriesRow, "benchmark")),
        (FormerBenchmarkNameRow.name, of_target(SeriesRow, "benchmark")),
        (FormerBenchmarkNameRow.name, of_target(FormerBenchmarkNameRow, "name")),
        (WebhookRow.url, of_target(WebhookRow, "url")),
    ):
        write(delete(column.class_).filter_by(project_id=source_id).where(column.in_(taken)))
    has_same_key = JobRow.idempotency_key.in_(of_target(JobRow, "idempotency_key"))
    write(update(JobRow).filter_by(project_id=source_id).where(has_same_key).values(idempotency_key=None))


def _hand_over(session: Session, source: ProjectRow, target: ProjectRow) -> None:
    """Follows the schema's foreign keys, so a new table needs no code here."""
    share_links.prepare_for_merge(session, source)
    session.flush()
    for table in Base.metadata.sorted_tables:
        for key in table.foreign_keys:
            if key.target_fullname == "projects.id":
                session.execute(update(table).where(key.parent == source.id).values({key.parent: target.id}))
    session.execute(update(TokenRow).filter_by(project=source.name).values(project=target.name))
    _keep_former_name(session, source.name, target.id)
    session.delete(source)
    session.flush()
    session.expire_all()
