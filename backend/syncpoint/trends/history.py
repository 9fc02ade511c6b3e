"""Lists a project's points, oldest commit first."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, select, tuple_
from sqlalchemy.orm import Session

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.history import HistoryItem, PointDetail, Run
from syncpoint.contract.job import Page
from syncpoint.store import former_names, future_dates, projects
from syncpoint.store.database import Database, NotFoundError, chunks
from syncpoint.store.points import current, distinct
from syncpoint.store.tables import PointRow, RunRow, SeriesRow, TrendRow
from syncpoint.store.tables.points import is_counted
from syncpoint.trends import pagination, points, series
from syncpoint.trends.points import Point


@dataclass(frozen=True)
class Filters:
    series: str | None = None
    benchmark: str | None = None
    params: dict[str, Any] | None = None
    device: str | None = None
    branch: str | None = None
    metric: str | None = None

    def conditions(self, session: Session, project_id: int) -> list[ColumnElement[bool]]:
        """Returns the conditions for a query of trends joined to their series."""
        wanted = [SeriesRow.project_id == project_id]
        for column, value in (
            (SeriesRow.id, self.series and former_names.current_series(self.series)),
            (SeriesRow.benchmark, self.benchmark),
            (SeriesRow.device, self.device),
            (SeriesRow.branch, self.branch),
        ):
            if value is not None:
                wanted.append(column == value)
        if self.params is not None:
            # Neither database compares JSON regardless of the order of its keys.
            candidates = session.execute(select(SeriesRow.id, SeriesRow.params).where(*wanted))
            params = canonical_json(self.params)
            wanted.append(
                SeriesRow.id.in_([row.id for row in candidates if canonical_json(row.params) == params])
            )
        return wanted + ([] if self.metric is None else [TrendRow.metric == self.metric])


def page(
    database: Database,
    project: str,
    filters: Filters,
    cursor: str | None,
    limit: int,
    with_excluded: bool = False,
) -> Page[HistoryItem]:
    with database.reading() as session:
        wanted = _trend_ids(session, project, filters)
        query = select(PointRow.trend_id, *points.COLUMNS).where(
            PointRow.trend_id.in_(wanted), is_counted(PointRow)
        )
        if not with_excluded:
            query = query.where(~PointRow.excluded)
        if cursor:
            query = query.where(tuple_(PointRow.time, PointRow.id) > pagination.read_cursor(cursor))
        rows = session.execute(query.order_by(PointRow.time, PointRow.id).limit(limit + 1)).all()
        trends = {
            trend.id: series.fields_of(trend)
            for chunk in chunks({row.trend_id for row in rows})
            for trend in session.scalars(select(TrendRow).where(TrendRow.id.in_(chunk)))
        }
    items = [HistoryItem(**_fields(trends[trend_id], Point(*point))) for trend_id, *point in rows[:limit]]
    return Page(items=items, next=pagination.next_cursor(rows, limit))


def trend_ids(database: Database, project: str, filters: Filters) -> list[int]:
    with database.transaction() as session:
        return list(
            session.scalars(_trend_ids(session, project, filters).order_by(SeriesRow.sort_key, TrendRow.id))
        )


def of_trend(
    database: Database, trend_id: int, since: datetime | None = None, until: datetime | None = None
) -> list[HistoryItem]:
    """Lists one trend's points, including the excluded ones."""
    with database.reading() as session:
        trend = series.fields_of(session.get_one(TrendRow, trend_id))
        found = points.of_trend(session, trend_id, since, until)
    return [HistoryItem(**_fields(trend, point)) for point in found]


def point(database: Database, point_id: int) -> PointDetail:
    with database.transaction() as session:
        row, trend = find(session, point_id)
        stored = session.scalars(
            select(RunRow).where(
                RunRow.trend_id == trend.id, RunRow.point_key == row.point_key, is_counted(RunRow)
            )
        )
        runs = sorted(distinct(stored.all()), key=lambda run: (run.value, run.key))
        included = {run.key for run in current(runs) if not run.excluded}
        return PointDetail(
            **_fields(series.fields_of(trend), row),
            environment=points.environments(session, [row.environment_id])[row.environment_id],
            each_run=[
                run.to_document(
                    Run,
                    run=run.key,
                    job=run.job_id,
                    flags=run.flags.split(),
                    excluded=run.key not in included,
                )
                for run in runs
            ],
        )


def _trend_ids(session: Session, project: str, filters: Filters) -> Any:
    wanted = filters.conditions(session, projects.find(session, project).id)
    return select(TrendRow.id).join(SeriesRow).where(*wanted)


def find(session: Session, point_id: int) -> tuple[Point, TrendRow]:
    query = select(PointRow.trend_id, *points.COLUMNS).where(PointRow.id == point_id, is_counted(PointRow))
    row = session.execute(query).first()
    if not (row and (trend := session.get(TrendRow, row.trend_id))):
        raise NotFoundError(f"There is no point with the id {point_id}.")
    return Point(*row[1:]), trend


def _fields(trend: dict[str, Any], point: Point) -> dict[str, Any]:
    flags = point.flags.split() + ([future_dates.FLAG] if point.time > future_dates.cutoff() else [])
    return trend | point._asdict() | {"job": point.job_id, "flags": flags}
