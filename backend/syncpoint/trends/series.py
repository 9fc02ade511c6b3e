"""The series that a project has, and where each stands."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select

from syncpoint.contract.history import Series
from syncpoint.contract.result import UNITS
from syncpoint.store import projects
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import PointRow, SeriesRow


@dataclass(frozen=True)
class Standing:
    series: Series
    runs: int
    time: datetime
    latest: dict[str, float]


def find(database: Database, series_id: str) -> tuple[Series, list[str]]:
    """The series, and the metrics that it has."""
    with database.transaction() as session:
        row = session.get(SeriesRow, series_id)
        metrics = set(
            session.scalars(select(PointRow.metric).where(PointRow.series_id == series_id).distinct())
        )
        if row is None or not metrics:
            raise NotFoundError(f"There is no series with the id {series_id!r}.")
        return _series(row), [name for name in UNITS if name in metrics]


def standings(database: Database, project: str, benchmark: str | None = None) -> list[Standing]:
    with database.transaction() as session:
        wanted = [SeriesRow.project_id == projects.find(session, project).id]
        if benchmark is not None:
            wanted.append(SeriesRow.benchmark == benchmark)
        group = (PointRow.series_id, PointRow.metric)
        ranked = (
            select(
                *group,
                PointRow.value,
                PointRow.time,
                func.count().over(partition_by=group).label("runs"),
                func.row_number()
                .over(partition_by=group, order_by=(PointRow.time.desc(), PointRow.id.desc()))
                .label("age"),
            )
            .join(SeriesRow)
            .where(*wanted, PointRow.metric.in_(("wall", "busy")))
            .subquery()
        )
        rows = {row.id: row for row in session.scalars(select(SeriesRow).where(*wanted))}
        found: dict[str, Standing] = {}
        for point in session.execute(
            select(ranked).where(ranked.c.age == 1).order_by(ranked.c.metric.desc())
        ):
            if point.series_id in rows:
                new = Standing(_series(rows[point.series_id]), point.runs, point.time, {})
                found.setdefault(point.series_id, new).latest[point.metric] = point.value
    return sorted(found.values(), key=lambda standing: _order(standing.series))


def _order(series: Series) -> tuple[object, ...]:
    # Numbers by size, so that 256 comes before 1024.
    params = [
        (name, 0, value, "") if isinstance(value, int | float) else (name, 1, 0, str(value))
        for name, value in series.params.items()
    ]
    return series.benchmark.lower(), series.branch, series.device, params, len(series.options), series.id


def _series(row: SeriesRow) -> Series:
    return Series(
        project=row.project.name,
        **{name: getattr(row, name) for name in Series.model_fields.keys() - {"project"}},
    )
