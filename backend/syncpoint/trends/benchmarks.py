"""Lists, renames, joins and archives a project's benchmarks."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from syncpoint.contract.actions import ActionKind
from syncpoint.contract.corrections import Benchmark, Rename, Renamed
from syncpoint.contract.parsing import invalid
from syncpoint.store import audit_log, former_names, projects, series
from syncpoint.store.database import Database, NotFoundError, changed_rows, insert_if_new, upsert
from syncpoint.store.tables import (
    ArchivedBenchmarkRow,
    FormerBenchmarkNameRow,
    MuteRow,
    NoteRow,
    ProjectRow,
    SeriesRow,
    TrendRow,
)
from syncpoint.trends import contents, import_effects, triage
from syncpoint.trends.series_moves import Moves


def listed(database: Database, project: str, only: str | None = None) -> list[Benchmark]:
    with database.reading() as session:
        project_id = projects.find(session, project).id
        counts = select(SeriesRow.benchmark, func.count()).where(SeriesRow.project_id == project_id)
        # A series whose imports were all undone stays until they are purged.
        is_in_use = (
            select(TrendRow.id).where(TrendRow.series_id == SeriesRow.id, TrendRow.revision > 0).exists()
        )
        is_listed = (SeriesRow.kind != "imported") | is_in_use
        counts = counts.where(is_listed if only is None else SeriesRow.benchmark == only)
        archived = set(
            session.scalars(select(ArchivedBenchmarkRow.benchmark).filter_by(project_id=project_id))
        )
        former = defaultdict[str, list[str]](list)
        for name, row in sorted(former_names.BenchmarkNames(session, project_id).former.items()):
            former[row.benchmark].append(name)
        return [
            Benchmark(name=name, series=count, archived=name in archived, former_names=former[name])
            for name, count in sorted(session.execute(counts.group_by(SeriesRow.benchmark)))
        ]


def describe(database: Database, project: str, name: str) -> Benchmark:
    if found := listed(database, project, name):
        return found[0]
    with database.reading() as session:
        raise _missing(session, projects.find(session, project), name)


def require(session: Session, project: ProjectRow, name: str) -> None:
    if not exists(session, project.id, name):
        raise _missing(session, project, name)


def exists(session: Session, project_id: int, name: str) -> bool:
    return bool(
        session.scalar(select(SeriesRow.id).filter_by(project_id=project_id, benchmark=name).limit(1))
    )


def _missing(session: Session, project: ProjectRow, name: str) -> NotFoundError:
    former = session.get(FormerBenchmarkNameRow, (project.id, name))
    renamed = f" It was renamed to {former.benchmark!r}." if former else ""
    return NotFoundError(f"{project.name} has no benchmark named {name!r}.{renamed}")


def rename(database: Database, project_name: str, request: Rename, author: str) -> Renamed:
    """Joins the two histories if the new name exists. Later results under the old name follow."""
    old, new = request.old, request.new
    with database.transaction() as session:
        project = (projects.find if request.dry_run else projects.find_and_lock)(session, project_name)
        require(session, project, old)
        if old == new:
            raise invalid("to", "is the name that it has already")
        check_not_a_former_name(session, project.id, new, "to", unless_of=old)
        move = Move(session, project.id, old, new, "to")
        overlap = move.series.overlap()
        renamed = Renamed(
            benchmark=new,
            joined=move.is_a_join,
            contents=contents.of_benchmark(session, project.id, old),
            joined_series=overlap.series,
            shared_points=overlap.points,
        )
        if not request.dry_run:
            # The two names may have measured different code, and their median would be neither's value.
            move.apply(supersedes=True)
            session.execute(delete(FormerBenchmarkNameRow).filter_by(project_id=project.id, name=new))
            former = {"project_id": project.id, "name": old, "benchmark": new, "files": move.files}
            upsert(session, FormerBenchmarkNameRow, ("project_id", "name"), [former])
            kind: ActionKind = "joined" if move.is_a_join else "renamed"
            audit_log.record(session, project.id, author, kind, old, f"to {new}")
        return renamed


def check_not_a_former_name(
    session: Session, project_id: int, name: str, field: str, unless_of: str | None = None
) -> None:
    former = session.get(FormerBenchmarkNameRow, (project_id, name))
    if former and former.benchmark != unless_of:
        advice = "choose another, or forget that former name first"
        raise invalid(field, f"is a former name of {former.benchmark!r}, which gets its results; {advice}")


class Move:
    """Gives a benchmark's series, notes, mute and former names to another name. Lock the project first."""

    def __init__(self, session: Session, project_id: int, old: str, new: str, field: str) -> None:
        self._session, self._project_id, self._old, self._new = session, project_id, old, new
        import_effects.check_settled(session, project_id, field)
        rows, existing = (
            session.scalars(select(SeriesRow).filter_by(project_id=project_id, benchmark=name)).all()
            for name in (old, new)
        )
        self.is_a_join, self.files = bool(existing), _moved_files(rows, existing)
        moves = {row: former_names.renamed(series.key_of(row), new, self.files) for row in rows}
        self.series = Moves(session, moves, field)

    def apply(self, supersedes: bool = False, is_deletion: bool = False) -> None:
        session, own = self._session, {"project_id": self._project_id, "benchmark": self._old}
        self.series.apply(supersedes, is_deletion)
        session.execute(update(NoteRow).filter_by(**own).values(benchmark=self._new))
        if changed_rows(session, delete(MuteRow).filter_by(**own)):
            insert_if_new(session, MuteRow, project_id=self._project_id, benchmark=self._new)
        # A name is often archived because it stopped, which says nothing about the name that took over.
        if changed_rows(session, delete(ArchivedBenchmarkRow).filter_by(**own)) and not self.is_a_join:
            insert_if_new(session, ArchivedBenchmarkRow, project_id=self._project_id, benchmark=self._new)
        former_names.redirect(session, self._project_id, self._old, self._new, self.files)
        triage.update_statuses(session, self._project_id, self._new)


def _moved_files(old: Sequence[SeriesRow], new: Sequence[SeriesRow]) -> dict[str, str]:
    """A pytest id changes when its file moves. Only a move that is beyond doubt is followed."""
    before, after = ({row.options["file"] for row in rows if "file" in row.options} for rows in (old, new))
    gone, come = before - after, after - before
    return {gone.pop(): come.pop()} if len(gone) == len(come) == 1 else {}


def forget_former_name(database: Database, project_name: str, name: str, author: str) -> None:
    """The next result under that name starts a history of its own."""
    with database.transaction() as session:
        project = projects.find_and_lock(session, project_name)
        if not (former := session.get(FormerBenchmarkNameRow, (project.id, name))):
            raise NotFoundError(f"No benchmark of {project.name} has the former name {name!r}.")
        session.delete(former)
        audit_log.record(session, project.id, author, "forgot_name", former.benchmark, name)


def set_archived(database: Database, project_name: str, name: str, archived: bool, author: str) -> None:
    with database.transaction() as session:
        project = projects.find_and_lock(session, project_name)
        require(session, project, name)
        own = {"project_id": project.id, "benchmark": name}
        if archived:
            has_changed = insert_if_new(session, ArchivedBenchmarkRow, **own)
        else:
            has_changed = changed_rows(session, delete(ArchivedBenchmarkRow).filter_by(**own)) > 0
        if has_changed:
            triage.update_statuses(session, project.id, name)
            audit_log.record(session, project.id, author, "archived" if archived else "unarchived", name)
