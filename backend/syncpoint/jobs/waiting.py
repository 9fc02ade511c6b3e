"""Tells the sender of a queued job what it waits for."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from syncpoint.jobs import queue, workers
from syncpoint.report.units import first_few, plural
from syncpoint.store.tables import JobRow, WorkerPauseRow, WorkerRow

# Ordering more would make reading a job slower the longer the queue is.
_MOST_COUNTED = 100
_MOST_NAMED = 8
_LONG_QUEUE = f"Waiting in a queue of more than {_MOST_COUNTED} jobs, where projects and submitters alternate"

_FIRST_QUEUED = select(JobRow.number).where(JobRow.status == "queued").limit(_MOST_COUNTED + 1).subquery()
_IS_QUEUE_LONG = select(func.count() > _MOST_COUNTED).select_from(_FIRST_QUEUED).scalar_subquery()
# In a fixed order, so that a log names the same broken worker each time.
_WORKERS = select(
    WorkerRow, workers.TAKES_JOBS.label("is_ready"), workers.IS_BUSY.label("is_busy"), _IS_QUEUE_LONG
).order_by(workers.IS_ALIVE.desc(), WorkerRow.name, WorkerRow.started_at.desc())
_PAUSED = (
    select(WorkerRow, WorkerPauseRow.paused_by)
    .join(WorkerPauseRow, WorkerPauseRow.name == WorkerRow.name)
    .where(workers.IS_ABLE)
    .order_by(WorkerRow.name)
)


def message(session: Session, job: JobRow) -> str:
    rows, wanted = session.execute(_WORKERS).all(), (job.wanted_device, job.wanted_worker)
    suitable = [row for row in rows if workers.suits(row.WorkerRow, *wanted)]
    if takers := [row for row in suitable if row.is_ready]:
        worker, _, is_busy, is_queue_long = min(takers, key=lambda row: row.is_busy)
        return _LONG_QUEUE if is_queue_long else _position(session, job, worker, is_busy)
    if paused := [row for row in session.execute(_PAUSED) if workers.suits(row.WorkerRow, *wanted)]:
        names = first_few([f"{worker.name}, paused by {admin}" for worker, admin in paused], _MOST_NAMED)
        return f"Waiting for an admin to resume a worker that can take this job: {names}"
    for worker, *_ in suitable:
        if worker.problem:
            return f"No live worker can take this job. {worker.name} is broken: {worker.problem}"
    ready = [worker for worker, is_ready, *_ in rows if is_ready]
    return _none_suits(job, ready) if ready else "Waiting for a worker: none is ready yet"


def _position(session: Session, job: JobRow, worker: WorkerRow, is_busy: bool) -> str:
    order = enumerate(queue.in_fair_order(session, queue.oldest(session, _MOST_COUNTED), worker))
    # It is missing from the queue if a worker has just claimed it.
    ahead = next((position + is_busy for position, other in order if other.id == job.id), 0)
    return f"Waiting behind {plural(ahead, 'job')}" if ahead else "Waiting for a worker"


def _none_suits(job: JobRow, ready: list[WorkerRow]) -> str:
    name, device = job.wanted_worker, job.wanted_device
    wanted = " ".join(filter(None, (name and f"named {name!r}", device and f"with the device {device!r}")))
    there_are = sorted({f"{one.name} ({one.device})" if name else one.device for one in ready})
    only = first_few(there_are, _MOST_NAMED)
    return f"No live worker can take this job. It waits for one {wanted}; there is only {only}"
