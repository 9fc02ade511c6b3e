"""Deletes old artifacts, sources and data files, which are nearly all of a database. Measurements stay."""

import logging
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from sqlalchemy import CompoundSelect, delete, select, union
from sqlalchemy.orm import Session

from syncpoint.contract.alerts import UNRESOLVED
from syncpoint.settings import Settings
from syncpoint.store import data_files, deleted_rows
from syncpoint.store.database import Database, changed_rows
from syncpoint.store.tables import (
    AlertRow,
    ArtifactRow,
    DataFileRow,
    JobRow,
    ResultRow,
    ScheduleRow,
    SourceRow,
    now,
)
from syncpoint.store.tables.jobs import IS_UNFINISHED

_log = logging.getLogger(__name__)

# Few enough that SQLite's other writers hardly wait.
_BATCH_SIZE = 50

_UNRESOLVED = select(AlertRow).where(AlertRow.status.in_(UNRESOLVED))
_AROUND_ALERTS = [_UNRESOLVED.with_only_columns(side) for side in (AlertRow.job_id, AlertRow.previous_job_id)]


def expire(database: Database, settings: Settings) -> None:
    if settings.keep_traces:
        _expire_artifacts(database, settings.keep_traces)
    if settings.keep_sources:
        _expire_uploads(database, settings.keep_sources, SourceRow, _sources_of)
        _expire_uploads(database, settings.keep_sources, DataFileRow, _data_of)
    data_files.delete_unused_chunks(database)


def _expire_artifacts(database: Database, age: timedelta) -> None:
    """Those of jobs that ended longer ago, unless they stand on either side of an unresolved alert."""
    with database.reading() as session:
        # A deletion may yet be undone.
        deleted_rows.show(session)
        kept = set(session.scalars(union(*_AROUND_ALERTS)))
        old = select(ArtifactRow.result_id, JobRow.id).join_from(ArtifactRow, ResultRow).join(JobRow)
        rows = session.execute(old.where(JobRow.finished_at < now() - age))
        due = [result_id for result_id, job_id in rows if job_id not in kept]
    deleted = 0
    for start in range(0, len(due), _BATCH_SIZE):
        with database.transaction() as session:
            these = ArtifactRow.result_id.in_(due[start : start + _BATCH_SIZE])
            deleted += changed_rows(session, delete(ArtifactRow).where(these))
    if deleted:
        _log.info("Expired %s traces", deleted)


def _expire_uploads(
    database: Database,
    age: timedelta,
    table: type[SourceRow | DataFileRow],
    named_by: Callable[[dict[str, Any]], Iterable[str]],
) -> None:
    """Those that no job has named for longer, unless a job, a schedule or an unresolved alert needs them."""
    is_old = table.used_at < now() - age
    with database.reading() as session:
        deleted_rows.show(session)
        if due := set(session.scalars(select(table.id).where(is_old))):
            for suite in _needed_suites(session):
                due.difference_update(named_by(suite))
    deleted = 0
    for upload_id in due:
        with database.transaction() as session:
            # A job may have named it since.
            deleted += changed_rows(session, delete(table).where(table.id == upload_id, is_old))
    if deleted:
        _log.info("Expired %s %s", deleted, table.__tablename__.replace("_", " "))


def _needed_suites(session: Session) -> Iterable[dict[str, Any]]:
    unfinished = select(JobRow.id).where(IS_UNFINISHED)
    needed: CompoundSelect[str] = union(unfinished, select(ScheduleRow.job_id), *_AROUND_ALERTS)
    # Not by the database's own JSON operators: Postgres refuses a document that holds a NUL.
    specs = session.scalars(select(JobRow.spec).where(JobRow.id.in_(needed)))
    return (spec["suite"] for spec in specs if "suite" in spec)


def _sources_of(suite: dict[str, Any]) -> list[str]:
    return [suite[side] for side in ("source", "base") if side in suite]


def _data_of(suite: dict[str, Any]) -> list[str]:
    return [one for side in (suite, suite.get("base_layout", {})) for one in side.get("data", {}).values()]
