"""Mends what a broker or a worker loses."""

import logging
from datetime import timedelta

from sqlalchemy import select, update

from syncpoint.jobs import attempts, workers
from syncpoint.jobs.broker import Broker
from syncpoint.store.database import Database, changed_rows
from syncpoint.store.tables import JobRow, WorkerRow, now

_log = logging.getLogger(__name__)

LEASE = timedelta(seconds=30)
MOST_WORKERS_LOST = 3
_DELIVERY_TIME = timedelta(seconds=3)


def sweep(database: Database, broker: Broker) -> None:
    _recover_from_lost_workers(database)
    for job_id in _undelivered(database):
        broker.wake_a_worker(job_id)
    broker.prune()


def _recover_from_lost_workers(database: Database) -> None:
    with database.transaction() as session:
        is_silent = (JobRow.status == "running") & (JobRow.touched_at < now() - LEASE)
        for job in session.scalars(select(JobRow).where(is_silent)).all():
            # Its worker may have reported since. This also locks the row against a later report.
            if not changed_rows(
                session, update(JobRow).where(JobRow.id == job.id, is_silent).values(activity="")
            ):
                continue
            lost = job.workers_lost + 1
            _log.warning("job %s: its worker %s went silent", job.id, job.worker)
            if lost < MOST_WORKERS_LOST:
                attempts.requeue(session, job.id, job.attempt, workers_lost=lost)
            else:
                error = f"The worker was lost {lost} times while running this job."
                attempts.end(session, job.id, job.attempt, "failed", error=error, workers_lost=lost)


def _undelivered(database: Database) -> list[str]:
    """A job that waits while a worker is idle has lost its message. A long queue alone sends nothing."""
    with database.transaction() as session:
        busy = select(JobRow.worker).where(JobRow.status == "running")
        idle = select(WorkerRow.device).where(workers.is_alive(), WorkerRow.name.not_in(busy))
        waiting = select(JobRow.id).where(
            JobRow.status == "queued", JobRow.touched_at < now() - _DELIVERY_TIME
        )
        job_ids: list[str] = []
        for device in session.scalars(idle).all():
            suited = waiting.where(workers.is_suited_to(device), JobRow.id.not_in(job_ids))
            job_ids += session.scalars(suited.order_by(JobRow.number).limit(1))
        if job_ids:
            session.execute(update(JobRow).where(JobRow.id.in_(job_ids)).values(touched_at=now()))
        return job_ids
