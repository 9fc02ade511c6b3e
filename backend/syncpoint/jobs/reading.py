"""Jobs as clients see them."""

from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session, undefer
from sqlalchemy.orm.interfaces import ORMOption

from syncpoint.contract.job import Job, JobSummary, Page, Progress, Status
from syncpoint.contract.result import Result
from syncpoint.contract.timeline import Timeline
from syncpoint.jobs import workers
from syncpoint.report.units import plural
from syncpoint.store import projects, results
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import JobRow, ResultRow, WorkerRow


def job(database: Database, job_id: str, with_samples: bool = True, with_diagnosis: bool = True) -> Job:
    with database.transaction() as session:
        row, fields = _find(session, job_id, undefer("*"))
        # Read after the status, so that a finished job always has all of its results.
        found = results.of_job(session, job_id, with_samples, with_diagnosis)
        return Job(**fields, spec=row.spec, output=row.output, results=found, **row.discovery or {})


def summary(database: Database, job_id: str) -> JobSummary:
    with database.transaction() as session:
        return JobSummary(**_find(session, job_id)[1])


def result(database: Database, job_id: str, position: int) -> Result | None:
    with database.transaction() as session:
        return next(
            iter(results.of_job(session, job_id, with_samples=True, with_diagnosis=True, position=position)),
            None,
        )


def recent_results(database: Database, limit: int) -> list[tuple[JobSummary, int, Result]]:
    """Those of the latest that have figures, each with its job and its position there."""
    with database.transaction() as session:
        rows = session.execute(
            select(JobRow, ResultRow).join(ResultRow).order_by(ResultRow.id.desc()).limit(limit)
        )
        return [
            (JobSummary(**_fields(row)), found.position, Result.model_validate(found.document))
            for row, found in rows
            if not found.document["error"]
        ]


def timeline(database: Database, job_id: str, position: int) -> Timeline:
    with database.transaction() as session:
        if found := results.timeline(session, job_id, position):
            return found
    raise NotFoundError(
        f"Job {job_id!r} has no trace for result {position}. Only a diagnosed result has one."
    )


def newest(
    database: Database, project: str | None, status: Status | None, cursor: int | None, limit: int
) -> Page[JobSummary]:
    with database.transaction() as session:
        query = select(JobRow).order_by(JobRow.number.desc()).limit(limit + 1)
        if project:
            query = query.where(JobRow.project_id == projects.find(session, project).id)
        if status:
            query = query.where(JobRow.status == status)
        if cursor is not None:
            query = query.where(JobRow.number < cursor)
        rows = session.scalars(query).all()
        return Page(
            items=[JobSummary(**_fields(row)) for row in rows[:limit]],
            next=str(rows[limit - 1].number) if len(rows) > limit else None,
        )


def unfinished(database: Database, project: str | None) -> int:
    with database.transaction() as session:
        query = select(func.count()).where(JobRow.status.in_(("queued", "running")))
        if project:
            query = query.where(JobRow.project_id == projects.find(session, project).id)
        return session.scalars(query).one()


def _find(session: Session, job_id: str, *options: ORMOption) -> tuple[JobRow, dict[str, Any]]:
    row = session.scalar(select(JobRow).where(JobRow.id == job_id).options(*options))
    if row is None:
        raise NotFoundError(f"There is no job with the id {job_id!r}.")
    fields = _fields(row)
    if row.status == "queued":
        fields["progress"].message = _place_in_queue(session, row)
    return row, fields


def _fields(row: JobRow) -> dict[str, Any]:
    stored = {name: getattr(row, name) for name in JobSummary.model_fields.keys() - {"project", "progress"}}
    message = "Cancelling" if row.cancel_requested and row.status == "running" else row.activity
    return stored | {
        "project": row.project.name,
        "progress": Progress(done=row.done, total=row.total, message=message),
    }


def _place_in_queue(session: Session, row: JobRow) -> str:
    devices = sorted(set(session.scalars(select(WorkerRow.device).where(workers.is_alive()))))
    if not devices:
        return "Waiting for a worker: none is ready yet"
    this_job = select(JobRow.id).where(JobRow.id == row.id)
    if row.wanted_device and not any(
        session.scalar(this_job.where(workers.is_suited_to(device))) for device in devices
    ):
        return (
            f"Waiting for a worker with the device {row.wanted_device!r}; there is only {', '.join(devices)}"
        )
    ahead = session.scalar(
        select(func.count()).where(JobRow.status.in_(("queued", "running")), JobRow.number < row.number)
    )
    return f"Waiting behind {plural(ahead, 'job')}" if ahead else "Waiting for a worker"
