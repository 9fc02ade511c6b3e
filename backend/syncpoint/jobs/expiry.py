"""Deletes old traces and sources, which are nearly all of a database's size. Measurements stay."""

import logging
from datetime import timedelta

from sqlalchemy import CompoundSelect, delete, select, union
from sqlalchemy.orm import Session

from syncpoint.contract.alerts import UNRESOLVED
from syncpoint.settings import Settings
from syncpoint.store.database import Database, changed_rows
from syncpoint.store.tables import AlertRow, JobRow, ResultRow, ScheduleRow, SourceRow, TimelineRow, now

_log = logging.getLogger(__name__)

# Few enough that SQLite's other writers hardly wait.
_AT_ONCE = 50

_UNRESOLVED = select(AlertRow).where(AlertRow.status.in_(UNRESOLVED))
_UNDER_SUSPICION = [
    _UNRESOLVED.with_only_columns(side) for side in (AlertRow.job_id, AlertRow.previous_job_id)
]


def expire(database: Database, settings: Settings) -> None:
    if settings.keep_traces:
        _expire_traces(database, settings.keep_traces)
    if settings.keep_sources:
        _expire_sources(database, settings.keep_sources)


def _expire_traces(database: Database, age: timedelta) -> None:
    """Those of jobs that ended longer ago, unless they stand on either side of an unresolved alert."""
    with database.reading() as session:
        kept = set(session.scalars(union(*_UNDER_SUSPICION)))
        old = select(TimelineRow.result_id, JobRow.id).join_from(TimelineRow, ResultRow).join(JobRow)
        rows = session.execute(old.where(JobRow.finished_at < now() - age))
        due = [result_id for result_id, job_id in rows if job_id not in kept]
    deleted = 0
    for start in range(0, len(due), _AT_ONCE):
        with database.transaction() as session:
            these = TimelineRow.result_id.in_(due[start : start + _AT_ONCE])
            deleted += changed_rows(session, delete(TimelineRow).where(these))
    if deleted:
        _log.info("Expired %s traces", deleted)


def _expire_sources(database: Database, age: timedelta) -> None:
    """Those that no job has named for longer, unless a job, a schedule or an unresolved alert needs them."""
    is_old = SourceRow.used_at < now() - age
    with database.reading() as session:
        due = set(session.scalars(select(SourceRow.id).where(is_old)))
        due -= _needed_sources(session) if due else set()
    deleted = 0
    for source_id in due:
        with database.transaction() as session:
            # A job may have named it since.
            deleted += changed_rows(session, delete(SourceRow).where(SourceRow.id == source_id, is_old))
    if deleted:
        _log.info("Expired %s sources", deleted)


def _needed_sources(session: Session) -> set[str]:
    unfinished = select(JobRow.id).where(JobRow.status.in_(("queued", "running")))
    needed: CompoundSelect[str] = union(unfinished, select(ScheduleRow.job_id), *_UNDER_SUSPICION)
    # Not by the database's own JSON operators: Postgres refuses a document that holds a NUL.
    specs = session.scalars(select(JobRow.spec).where(JobRow.id.in_(needed)))
    return {spec.get("suite", {}).get(side) for spec in specs for side in ("source", "base")}
