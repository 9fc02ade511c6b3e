"""Pauses and resumes workers. A pause belongs to a worker's name, so it lasts through restarts."""

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from syncpoint.jobs import workers
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.store import audit_log
from syncpoint.store.database import Database, changed_rows, insert_if_new
from syncpoint.store.tables import WorkerPauseRow, WorkerRow, now


def set_paused(database: Database, name: str, is_paused: bool, admin: str) -> None:
    """A running job goes on. Once this returns, no worker of that name starts another."""
    with database.transaction() as session:
        # This waits for a claim in progress, and frees a job that was sent and is not yet claimed.
        its = update(WorkerRow).where(WorkerRow.name == name)
        if not changed_rows(session, its.values(sent_job_id=None)):
            raise workers.unknown(name)
        if is_paused:
            has_changed = insert_if_new(session, WorkerPauseRow, name=name, paused_by=admin, paused_at=now())
        else:
            has_changed = bool(
                changed_rows(session, delete(WorkerPauseRow).where(WorkerPauseRow.name == name))
            )
        if has_changed:
            audit_log.record(session, None, admin, "paused" if is_paused else "resumed", None, name)


def is_paused(database: Database, worker: WorkerInfo) -> bool:
    with database.reading() as session:
        return _has_pause(session, worker)


def forbids_claim(session: Session, worker: WorkerInfo) -> bool:
    """Says whether the worker is paused. If it is not, it cannot be until the transaction ends."""
    changed_rows(session, update(WorkerRow).where(WorkerRow.id == worker.id).values(name=WorkerRow.name))
    return _has_pause(session, worker)


def _has_pause(session: Session, worker: WorkerInfo) -> bool:
    return session.scalar(select(WorkerPauseRow.name).where(WorkerPauseRow.name == worker.name)) is not None
