"""Reads stored jobs and their results into the documents that clients get."""

from typing import Any

from sqlalchemy import Select, bindparam, func, select
from sqlalchemy.orm import Session, undefer

from syncpoint.contract.job import Job, JobSummary, Page, Progress, Sibling, Status
from syncpoint.contract.result import Result
from syncpoint.contract.timeline import Timeline
from syncpoint.jobs import waiting
from syncpoint.report.history import future_warning
from syncpoint.store import future_dates, projects, results
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import JobRow, ResultRow

_STORED = JobSummary.model_fields.keys() - {"project", "progress"}
_JOB = select(JobRow).where(JobRow.id == bindparam("job_id"))
_WHOLE_JOB = _JOB.options(undefer("*"))


def job(database: Database, job_id: str, with_samples: bool = True, with_diagnosis: bool = True) -> Job:
    with database.reading() as session:
        row, fields = _find(session, _WHOLE_JOB, job_id)
        # Read after the status, so that a finished job always has all of its results.
        found = (
            [] if row.status == "queued" else results.of_job(session, job_id, with_samples, with_diagnosis)
        )
        # Jobs that are derived from this one must go to its project, whatever that is named now.
        spec = row.spec | {"project": row.project.name}
        fields |= {"spec": spec, "output": row.output, "siblings": _siblings(session, row)}
        return Job(**fields, results=found, warnings=_warnings(row), **row.discovery or {})


def summary(database: Database, job_id: str) -> JobSummary:
    with database.reading() as session:
        return JobSummary(**_find(session, _JOB, job_id)[1])


def running_by_worker(session: Session) -> dict[str | None, JobSummary]:
    rows = session.scalars(select(JobRow).where(JobRow.status == "running"))
    return {row.worker_id: JobSummary(**_fields(row)) for row in rows}


def result(database: Database, job_id: str, position: int) -> Result | None:
    with database.transaction() as session:
        return next(
            iter(results.of_job(session, job_id, with_samples=True, with_diagnosis=True, position=position)),
            None,
        )


def recent_results(database: Database, limit: int) -> list[tuple[JobSummary, int, Result]]:
    """The latest results that have figures, each with its job and its position there."""
    latest = select(JobRow, ResultRow).join(ResultRow).order_by(ResultRow.id.desc()).limit(limit)
    with database.reading() as session:
        return [
            (JobSummary(**_fields(job)), row.position, Result.model_validate(row.document))
            for job, row in session.execute(latest)
            if not row.document["error"]
        ]


def has_timeline(database: Database, job_id: str, position: int) -> bool:
    with database.reading() as session:
        return results.has_artifact(session, job_id, position, "timeline")


def timeline(database: Database, job_id: str, position: int) -> Timeline:
    with database.transaction() as session:
        if found := results.artifact(session, job_id, position, "timeline"):
            return Timeline.model_validate_json(found)
    raise NotFoundError(
        f"Job {job_id!r} has no trace for result {position}. "
        "Only a diagnosed result has one, and old ones expire."
    )


def newest(
    database: Database, project: str | None, status: Status | None, cursor: int | None, limit: int
) -> Page[JobSummary]:
    with database.reading() as session:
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


def _find(session: Session, query: Select[JobRow], job_id: str) -> tuple[JobRow, dict[str, Any]]:
    row = session.scalar(query, {"job_id": job_id})
    if row is None:
        raise NotFoundError(f"There is no job with the id {job_id!r}.")
    fields = _fields(row)
    if row.status == "queued":
        fields["progress"].message = waiting.message(session, row)
    return row, fields


def _fields(row: JobRow) -> dict[str, Any]:
    progress = Progress(done=row.done, total=row.total, message=_activity(row))
    return {name: getattr(row, name) for name in _STORED} | {
        "project": row.project.name,
        "progress": progress,
    }


def _activity(row: JobRow) -> str:
    if row.status == "running" and row.cancel_requested:
        return "Cancelling"
    return "Its worker has gone silent" if row.status == "running" and row.is_silent else row.activity


def _warnings(row: JobRow) -> list[str]:
    """An untracked job has no points, and a schedule's are dated by their run."""
    dates_points = row.spec.get("track", True) and not row.schedule
    return (
        [future_warning("This job's commit", f"commit_time is {row.commit_time:%d %b %Y}")]
        if dates_points and row.commit_time > future_dates.cutoff()
        else []
    )


def _siblings(session: Session, row: JobRow) -> list[Sibling]:
    if not row.fan_out:
        return []
    outcome = (JobRow.status, JobRow.verdict, JobRow.outputs)
    others = select(JobRow.id, JobRow.wanted_device.label("device"), *outcome).where(
        JobRow.fan_out == row.fan_out, JobRow.id != row.id
    )
    return [Sibling(**other._asdict()) for other in session.execute(others.order_by(JobRow.number))]
