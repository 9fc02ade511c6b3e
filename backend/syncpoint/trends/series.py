"""Series and their trends, as the other modules name them."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.contract.history import Series
from syncpoint.contract.result import UNITS
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import SeriesRow, TrendRow

_MOST_RELATED = 200


def find(database: Database, series_id: str) -> tuple[Series, list[str], str]:
    """The series, the metrics that it has, and the one that stands for it."""
    with database.transaction() as session:
        trends = trends_of(session, series_id)
        names = [trend.metric for trend in trends]
        ordered = [name for name in UNITS if name in names] + [name for name in names if name not in UNITS]
        headline = next(trend.metric for trend in trends if trend.is_headline)
        return describe(trends[0].series), ordered, headline


def trends_of(session: Session, series_id: str) -> list[TrendRow]:
    trends = session.scalars(select(TrendRow).where(TrendRow.series_id == series_id).order_by(TrendRow.id))
    if found := list(trends):
        return found
    raise NotFoundError(f"There is no series with the id {series_id!r}.")


def related(database: Database, series: Series, metric: str) -> list[Series]:
    """The same benchmark's other parameters, branches and devices that have this metric, in its unit."""
    with database.transaction() as session:
        own = session.execute(
            select(TrendRow.project_id, TrendRow.unit).where(
                TrendRow.series_id == series.id, TrendRow.metric == metric
            )
        ).one()
        rows = session.scalars(
            select(SeriesRow)
            .join(TrendRow)
            .where(SeriesRow.project_id == own.project_id, SeriesRow.benchmark == series.benchmark)
            .where(TrendRow.metric == metric, TrendRow.unit.is_not_distinct_from(own.unit))
            .where(SeriesRow.id != series.id)
            # Pull requests' branches pile up, and must not crowd out the others.
            .order_by(SeriesRow.branch != series.branch, TrendRow.latest_time.desc().nulls_last())
            .limit(_MOST_RELATED)
        )
        in_order = sorted(rows, key=lambda row: (row.branch != series.branch, row.branch, row.sort_key))
        return [describe(row) for row in in_order]


def describe(row: SeriesRow) -> Series:
    return Series(
        project=row.project.name,
        **{name: getattr(row, name) for name in Series.model_fields.keys() - {"project"}},
    )


def settings_of(series: Series | SeriesRow) -> dict[str, Any]:
    return series.options | series.env | ({"schedule": series.schedule} if series.schedule else {})


def fields_of(trend: TrendRow) -> dict[str, Any]:
    """What every document about a trend says."""
    series = trend.series
    return {
        "project": series.project.name,
        "series": series.id,
        "benchmark": series.benchmark,
        "params": series.params,
        "settings": settings_of(series),
        "device": series.device,
        "branch": series.branch,
        "metric": trend.metric,
        "unit": trend.unit,
        "direction": trend.direction,
    }
