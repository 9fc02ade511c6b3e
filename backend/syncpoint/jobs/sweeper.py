"""Takes jobs back from workers that have gone silent. Several servers may sweep at once."""

import logging
from datetime import timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from syncpoint.jobs import attempts
from syncpoint.store.database import Database, changed_rows
from syncpoint.store.tables import JobRow, now

_log = logging.getLogger(__name__)

MOST_WORKERS_LOST = 3


def sweep(database: Database, lease: timedelta) -> None:
    is_silent = (JobRow.status == "running") & (JobRow.touched_at < now() - lease)
    # A locked job is in the middle of a write. If its writer is frozen, the database soon ends that.
    first = select(JobRow).where(is_silent).limit(1).with_for_update(of=JobRow, skip_locked=True)
    while True:
        with database.transaction() as session:
            if (job := session.scalar(first)) is None:
                return
            # SQLite locks only on a write, so its worker or another server may have come first.
            its = update(JobRow).where(JobRow.id == job.id, JobRow.attempt == job.attempt, is_silent)
            if changed_rows(session, its.values(activity="")):
                _take_back(session, job)


def _take_back(session: Session, job: JobRow) -> None:
    lost = job.workers_lost + 1
    _log.warning("job %s: its worker %s went silent", job.id, job.worker)
    if lost < MOST_WORKERS_LOST:
        attempts.requeue(session, job.id, job.attempt, workers_lost=lost)
    else:
        error = f"The worker was lost {lost} times while running this job."
        attempts.end(session, job.id, job.attempt, "failed", error=error, workers_lost=lost)
