"""Reads series and their trends."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.contract.history import Series
from syncpoint.contract.metrics import METRICS
from syncpoint.store import former_names
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import SeriesRow, TrendRow

_MOST_RELATED = 200


def find(database: Database, series_id: str) -> tuple[Series, list[str], str]:
    """Returns the series, its metrics, and its main metric."""
    with database.reading() as session:
        trends = trends_of(session, series_id)
        names = [trend.metric for trend in trends]
        ordered = [name for name in dict.fromkeys([*METRICS, *names]) if name in names]
        headline = next(trend.metric for trend in trends if trend.is_headline)
        return describe(trends[0].series), ordered, headline


def trends_of(session: Session, series_id: str) -> list[TrendRow]:
    """Also takes the id that a series had before a rename or a merge."""
    query = (
        select(TrendRow)
        .where(TrendRow.series_id == former_names.current_series(series_id))
        .order_by(TrendRow.id)
    )
    if found := list(session.scalars(query)):
        return found
    raise NotFoundError(f"There is no series with the id {series_id!r}. It may have been deleted.")


def related(database: Database, series: Series, metric: str) -> list[Series]:
    """Lists the benchmark's series for other parameters, branches and devices with this metric and unit."""
    with database.reading() as session:
        own = next(trend for trend in trends_of(session, series.id) if trend.metric == metric)
        query = (
            select(SeriesRow)
            .join(TrendRow)
            .where(SeriesRow.project_id == own.project_id, SeriesRow.benchmark == series.benchmark)
            .where(SeriesRow.id != series.id, TrendRow.metric == metric, TrendRow.unit == own.unit)
            # Pull requests' branches pile up, and must not crowd out the others.
            .order_by(SeriesRow.branch != series.branch, TrendRow.latest_time.desc().nulls_last())
        )
        rows = list(session.scalars(query.limit(_MOST_RELATED)))
        rows.sort(key=lambda row: (row.branch != series.branch, row.branch, row.sort_key))
        return list(map(describe, rows))


def describe(row: SeriesRow) -> Series:
    return row.to_document(Series, project=row.project.name)


def settings_of(series: Series | SeriesRow) -> dict[str, Any]:
    return series.options | series.env | ({"schedule": series.schedule} if series.schedule else {})


def fields_of(trend: TrendRow) -> dict[str, Any]:
    """Returns the fields that all API documents about a trend share."""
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
