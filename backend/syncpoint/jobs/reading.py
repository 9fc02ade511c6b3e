"""Reads stored jobs and their results into the documents that clients get."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, func, select
from sqlalchemy.orm import Session, undefer

from syncpoint.contract.job import Job, JobSummary, Progress, Sibling
from syncpoint.contract.result import Result
from syncpoint.contract.timeline import Timeline
from syncpoint.jobs import waiting
from syncpoint.report.history import future_warning
from syncpoint.store import future_dates, projects, results
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import JobRow, PointRow, ResultRow, RunRow, TrendRow
from syncpoint.store.tables.jobs import IS_UNFINISHED

# A job with more results than this is too large to read whole on every poll, or for many requests at once.
LARGE_JOB_RESULTS = 50

_RESULTS_AT_ONCE = 20
_STORED = JobSummary.model_fields.keys() - {"project", "progress"}
_JOB = select(JobRow).where(JobRow.id == bindparam("job_id"))
_WHOLE_JOB = _JOB.options(undefer("*"))


class RunInHistory(NamedTuple):
    point_id: int
    excluded: bool


def job(database: Database, job_id: str, with_samples: bool = True, with_diagnosis: bool = True) -> Job:
    """Holds all of the results in memory. A route that calls this needs `large_jobs.TAKES_TURNS`."""
    found = without_results(database, job_id)
    found.results = list(each_result(database, found, with_samples, with_diagnosis))
    return found


def without_results(database: Database, job_id: str) -> Job:
    with database.reading() as session:
        row, fields = _find(session, _WHOLE_JOB, job_id)
        # Jobs that are derived from this one must go to its project, whatever that is named now.
        spec = row.spec | {"project": row.project.name}
        fields |= {"spec": spec, "output": row.output, "siblings": _siblings(session, row)}
        return Job(**fields, results=[], warnings=_warnings(row), **row.discovery or {})


def each_result(
    database: Database,
    job: JobSummary,
    with_samples: bool = False,
    with_diagnosis: bool = False,
    start: int = 0,
    stop: int = sys.maxsize,
) -> Iterator[Result]:
    """Yields the results from `start` on. It holds only a few in memory, and no connection in between.

    They are all of the attempt that `job` describes. They are read after its status, so a finished job has
    all of its own.
    """
    query = results.rows(with_samples, with_diagnosis).join(JobRow).order_by(ResultRow.position)
    query = query.where(ResultRow.job_id == job.id, JobRow.attempt == job.attempt)
    while job.status != "queued" and (wanted := min(stop - start, _RESULTS_AT_ONCE)) > 0:
        with database.reading() as session:
            rows = session.scalars(query.where(ResultRow.position >= start).limit(wanted)).all()
            if not rows and (start or job.finished):
                # Raises if the job has been deleted meanwhile, so that a part cannot pass for all of it.
                _find(session, _JOB, job.id)
        yield from (results.unpack(row, with_samples, with_diagnosis) for row in rows)
        if len(rows) < wanted:
            return
        start = rows[-1].position + 1


def output(database: Database, job_id: str) -> str:
    with database.reading() as session:
        return session.scalar(select(JobRow.output).where(JobRow.id == job_id)) or ""


def run_of(database: Database, job_id: str, position: int, metric: str) -> RunInHistory | None:
    """Returns the result's run in its history. An untracked result has none."""
    is_its_run = (RunRow.point_key == PointRow.point_key) & (RunRow.trend_id == PointRow.trend_id)
    query = (
        select(PointRow.id, RunRow.excluded | RunRow.superseded)
        .select_from(ResultRow)
        .join(TrendRow, (TrendRow.series_id == ResultRow.series_id) & (TrendRow.metric == metric))
        .join(PointRow, PointRow.trend_id == TrendRow.id)
        .join(RunRow, is_its_run & (RunRow.key == job_id))
        .where(ResultRow.job_id == job_id, ResultRow.position == position)
    )
    with database.reading() as session:
        found = session.execute(query).first()
        return RunInHistory(*found) if found else None


def result_count(database: Database, job_id: str) -> int:
    with database.reading() as session:
        return results.count(session, job_id)


def device_results(database: Database, job: JobSummary) -> list[Result]:
    """Returns enough of the job's results to tell which device measured it."""
    measured = (one for one in each_result(database, job) if one.metrics)
    return list(islice(measured, 1)) or list(each_result(database, job, stop=1))


def summary_of(row: JobRow) -> JobSummary:
    return JobSummary(**fields_of(row))


def summary(database: Database, job_id: str) -> JobSummary:
    with database.reading() as session:
        return JobSummary(**_find(session, _JOB, job_id)[1])


def running_by_worker(session: Session) -> dict[str | None, JobSummary]:
    rows = session.scalars(select(JobRow).where(JobRow.status == "running"))
    return {row.worker_id: summary_of(row) for row in rows}


def result(database: Database, job_id: str, position: int) -> Result | None:
    whole = results.rows(with_samples=True, with_diagnosis=True)
    with database.reading() as session:
        row = session.scalar(whole.where(ResultRow.job_id == job_id, ResultRow.position == position))
        return results.unpack(row, with_samples=True, with_diagnosis=True) if row else None


def recent_results(database: Database, limit: int) -> list[tuple[JobSummary, int, Result]]:
    """The latest results that have figures, each with its job and its position there."""
    latest = results.rows().add_columns(JobRow).join(JobRow).order_by(ResultRow.id.desc()).limit(limit)
    with database.reading() as session:
        return [
            (summary_of(job), row.position, results.unpack(row))
            for row, job in session.execute(latest)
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


def unfinished(database: Database, project: str | None) -> int:
    with database.transaction() as session:
        query = select(func.count()).where(IS_UNFINISHED)
        if project:
            query = query.where(JobRow.project_id == projects.find(session, project).id)
        return session.scalars(query).one()


def _find(session: Session, query: Select[JobRow], job_id: str) -> tuple[JobRow, dict[str, Any]]:
    row = session.scalar(query, {"job_id": job_id})
    if row is None:
        raise NotFoundError(f"There is no job with the id {job_id!r}.")
    fields = fields_of(row)
    if row.status == "queued":
        fields["progress"].message = waiting.message(session, row)
    return row, fields


def fields_of(row: JobRow) -> dict[str, Any]:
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
