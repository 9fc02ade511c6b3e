"""Reads the state of the workers and of the queue, for the Workers page, the API and Prometheus."""

from sqlalchemy import func, select

from syncpoint.contract.workers import Demand, Worker, WorkerState
from syncpoint.jobs import reading, workers
from syncpoint.store.database import Database
from syncpoint.store.tables import JobRow, WorkerPauseRow, WorkerRow

_MOST_DEMANDS = 200


def all_workers(database: Database) -> list[Worker]:
    with database.reading() as session:
        jobs = reading.running_by_worker(session)
        pauses = {pause.name: pause for pause in session.scalars(select(WorkerPauseRow))}
        rows = session.execute(select(WorkerRow, workers.IS_ALIVE).order_by(WorkerRow.name, WorkerRow.id))
        return [
            row.to_document(
                Worker,
                state=_state(row, is_alive, row.id in jobs, row.name in pauses),
                job=jobs.get(row.id),
                paused=(pause := pauses.get(row.name)) is not None,
                paused_by=pause and pause.paused_by,
                paused_at=pause and pause.paused_at,
            )
            for row, is_alive in rows
        ]


def named(database: Database, name: str) -> Worker:
    """Of several with that name, returns one that has a job, or else the one that was heard last."""
    if found := [worker for worker in all_workers(database) if worker.name == name]:
        return max(found, key=lambda worker: (worker.job is not None, worker.seen_at))
    raise workers.unknown(name)


def _state(row: WorkerRow, is_alive: bool, has_a_job: bool, is_paused: bool) -> WorkerState:
    if not is_alive:
        return "stopped" if row.has_stopped else "lost"
    if row.problem:
        return "broken"
    if row.is_stopping:
        return "stopping"
    if is_paused:
        return "draining" if has_a_job else "paused"
    return "busy" if has_a_job else "idle"


def demands(database: Database) -> list[Demand]:
    """The queued jobs, grouped by the device and worker that they ask for. The oldest come first."""
    alike = (
        select(func.min(JobRow.number).label("first"), func.count().label("jobs"))
        .where(JobRow.status == "queued")
        .group_by(JobRow.wanted_device, JobRow.wanted_worker)
        .order_by("first")
        .limit(_MOST_DEMANDS)
        .subquery()
    )
    firsts = select(JobRow, alike.c.jobs).join(alike, alike.c.first == JobRow.number).order_by(JobRow.number)
    ready, paused = workers.ready(database), workers.paused(database)
    with database.reading() as session:
        return [
            Demand(
                device=job.wanted_device,
                worker=job.wanted_worker,
                jobs=jobs,
                oldest=job.id,
                waiting_since=job.created_at,
                suited=_names_of_suited(ready, job),
                paused=_names_of_suited(paused, job),
            )
            for job, jobs in session.execute(firsts)
        ]


def _names_of_suited(rows: list[WorkerRow], job: JobRow) -> list[str]:
    return [row.name for row in rows if workers.suits(row, job.wanted_device, job.wanted_worker)]
