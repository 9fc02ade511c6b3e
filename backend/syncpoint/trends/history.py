"""A project's points, oldest commit first."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Select, literal, select, tuple_

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.history import HistoryItem
from syncpoint.contract.job import Page
from syncpoint.contract.result import UNITS
from syncpoint.store import projects
from syncpoint.store.database import Database
from syncpoint.store.tables import PointRow, ResultRow, SeriesRow, UtcDateTime

CURSOR_PATTERN = r"^[0-9]{1,18}-[0-9]{1,9}$"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LAST_MICROSECOND = (datetime(9999, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND
# A change of these stays in a series, but may explain a step in it.
_MARKED_FACTS = ("torch", "cuda", "cudnn", "driver", "host", "method")


@dataclass(frozen=True)
class Filters:
    series: str | None = None
    benchmark: str | None = None
    params: dict[str, Any] | None = None
    device: str | None = None
    branch: str | None = None
    metric: str | None = None


def page(
    database: Database, project: str, filters: Filters, cursor: str | None, limit: int
) -> Page[HistoryItem]:
    with database.transaction() as session:
        wanted = [SeriesRow.project_id == projects.find(session, project).id]
        for column, value in (
            (SeriesRow.id, filters.series),
            (SeriesRow.benchmark, filters.benchmark),
            (SeriesRow.device, filters.device),
            (SeriesRow.branch, filters.branch),
        ):
            if value is not None:
                wanted.append(column == value)
        if filters.params is not None:
            # Neither database compares JSON regardless of the order of its keys.
            candidates = session.execute(select(SeriesRow.id, SeriesRow.params).where(*wanted))
            params = canonical_json(filters.params)
            wanted.append(
                SeriesRow.id.in_([row.id for row in candidates if canonical_json(row.params) == params])
            )
        if filters.metric is not None:
            wanted.append(PointRow.metric == filters.metric)
        if cursor:
            microseconds, point_id = map(int, cursor.split("-"))
            time = _EPOCH + min(microseconds, _LAST_MICROSECOND) * _MICROSECOND
            wanted.append(
                tuple_(PointRow.time, PointRow.id) > tuple_(literal(time, UtcDateTime), literal(point_id))
            )
        rows = session.execute(
            _points().where(*wanted).order_by(PointRow.time, PointRow.id).limit(limit + 1)
        ).all()
        last = rows[limit - 1][0] if len(rows) > limit else None
        return Page(
            items=[_item(*row) for row in rows[:limit]],
            next=f"{(last.time - _EPOCH) // _MICROSECOND}-{last.id}" if last else None,
        )


def latest(
    database: Database, series_id: str, metric: str, limit: int
) -> list[tuple[HistoryItem, list[str]]]:
    """Oldest first, each with the changes of environment since the point before it."""
    query = (
        _points()
        # The whole document, since Postgres will not look inside JSON that spells a NUL.
        .add_columns(ResultRow.document)
        .where(SeriesRow.id == series_id, PointRow.metric == metric)
        .order_by(PointRow.time.desc(), PointRow.id.desc())
        .limit(limit)
    )
    found, before = [], dict[str, Any]()
    with database.transaction() as session:
        for point, series, job_id, document in reversed(session.execute(query).all()):
            environment = document["environment"] if document else {}
            facts = {name: value for name in _MARKED_FACTS if (value := environment.get(name))}
            changes = [
                f"{name} {before[name]} → {value}"
                for name, value in facts.items()
                if before.get(name, value) != value
            ]
            found.append((_item(point, series, job_id), changes))
            before |= facts
    return found


def _points() -> Select[PointRow, SeriesRow, str]:
    return (
        select(PointRow, SeriesRow, ResultRow.job_id)
        .select_from(PointRow)
        .join(SeriesRow)
        .outerjoin(ResultRow)
    )


def _item(point: PointRow, series: SeriesRow, job_id: str | None) -> HistoryItem:
    return HistoryItem(
        series=series.id,
        benchmark=series.benchmark,
        params=series.params,
        device=series.device,
        branch=series.branch,
        metric=point.metric,
        commit=point.commit,
        time=point.time,
        value=point.value,
        low=point.low,
        high=point.high,
        unit=UNITS[point.metric],
        job=job_id,
        flags=point.flags,
    )
