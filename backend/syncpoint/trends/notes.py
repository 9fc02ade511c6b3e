"""Adds, lists and removes the notes that people write on a history."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from syncpoint.contract.history import HistoryNote, NewNote
from syncpoint.contract.parsing import invalid
from syncpoint.store import audit_log, point_keys, projects
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.returning import returning
from syncpoint.store.tables import NoteRow, PointRow, SeriesRow, TrendRow, now


def add(database: Database, project: str, note: NewNote, author: str) -> HistoryNote:
    with database.transaction() as session:
        project_id, time = projects.find(session, project).id, note.time
        trends = select(TrendRow.id).join(SeriesRow).where(SeriesRow.project_id == project_id)
        if note.benchmark:
            trends = trends.where(SeriesRow.benchmark == note.benchmark)
            if not session.scalar(trends.limit(1)):
                raise invalid("benchmark", f"{project} has no benchmark named {note.benchmark!r}")
        if note.commit and not time:
            at_commit = PointRow.trend_id.in_(trends) & (
                PointRow.point_key == point_keys.of_commit(session, project_id, note.commit)
            )
            if not (time := session.scalar(select(PointRow.time).where(at_commit).limit(1))):
                raise invalid("commit", "has no point here; give all of it, or give the note a time")
        row = NoteRow(**note.model_dump() | {"time": time or now()}, project_id=project_id, author=author)
        session.add(row)
        session.flush()
        return row.to_document(HistoryNote)


def remove(database: Database, project: str, note_id: int, author: str) -> None:
    with database.transaction() as session:
        project_id = projects.find(session, project).id
        removal = delete(NoteRow).where(NoteRow.id == note_id, NoteRow.project_id == project_id)
        if not (removed := returning(session, removal, NoteRow.benchmark, NoteRow.author, NoteRow.text)):
            raise NotFoundError(f"{project} has no note with the id {note_id}.")
        [(benchmark, writer, text)] = removed
        audit_log.record(session, project_id, author, "removed_note", benchmark, f"{writer}: {text}")


def of_project(database: Database, project: str, benchmark: str | None) -> list[HistoryNote]:
    with database.transaction() as session:
        return read(session, projects.find(session, project).id, benchmark)


def read(session: Session, project_id: int, benchmark: str | None) -> list[HistoryNote]:
    """Lists the project's notes, or only those that appear on one benchmark's charts."""
    query = select(NoteRow).where(NoteRow.project_id == project_id).order_by(NoteRow.time, NoteRow.id)
    if benchmark is not None:
        query = query.where(NoteRow.benchmark.is_(None) | (NoteRow.benchmark == benchmark))
    return [row.to_document(HistoryNote) for row in session.scalars(query)]
