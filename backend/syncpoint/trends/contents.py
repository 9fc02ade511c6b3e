"""Counts what belongs to a project or a benchmark, to say what a deletion or a join will take along."""

from typing import Any

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from syncpoint.access.callers import TOKEN_IS_LIVE
from syncpoint.contract.corrections import Contents
from syncpoint.store.tables import (
    AlertRow,
    JobRow,
    NoteRow,
    PointRow,
    ProjectRow,
    ScheduleRow,
    SeriesRow,
    TokenRow,
    TrendRow,
    WebhookRow,
)
from syncpoint.store.tables.jobs import IS_UNFINISHED
from syncpoint.store.tables.points import is_counted


def of_benchmark(session: Session, project_id: int, benchmark: str) -> Contents:
    return _counted(session, _history(project_id=project_id, benchmark=benchmark))


def of_project(session: Session, project: ProjectRow) -> Contents:
    jobs = select(JobRow.number).filter_by(project_id=project.id)
    queries = {
        "benchmarks": select(SeriesRow.benchmark).filter_by(project_id=project.id).distinct(),
        "jobs": jobs,
        "unfinished_jobs": jobs.where(IS_UNFINISHED),
        "schedules": select(ScheduleRow.id).filter_by(project_id=project.id),
        "webhooks": select(WebhookRow.id).filter_by(project_id=project.id),
        "tokens": select(TokenRow.id).filter_by(project=project.name).where(TOKEN_IS_LIVE),
    }
    return _counted(session, queries | _history(project_id=project.id))


def _history(**owner: int | str) -> dict[str, Select[*tuple[Any, ...]]]:
    series = select(SeriesRow.id).filter_by(**owner)
    is_own = TrendRow.series_id.in_(series)
    return {
        "series": series,
        "points": select(TrendRow.series_id, PointRow.point_key)
        .join(PointRow)
        .where(is_own, is_counted(PointRow))
        .distinct(),
        "alerts": select(AlertRow.id).join(AlertRow.trend).where(is_own),
        "notes": select(NoteRow.id).filter_by(**owner),
    }


def _counted(session: Session, queries: dict[str, Any]) -> Contents:
    count = select(func.count())
    return Contents(
        **{name: session.scalars(count.select_from(rows.subquery())).one() for name, rows in queries.items()}
    )
