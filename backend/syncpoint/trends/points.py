"""Reads a trend's points and their environments, for analysis and for charts."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.store.database import chunks
from syncpoint.store.tables import EnvironmentRow, PointRow
from syncpoint.store.tables.points import is_counted


class Point(NamedTuple):
    id: int
    point_key: str
    commit: str | None
    time: datetime
    value: float
    low: float | None
    high: float | None
    runs: int
    flags: str
    environment_id: str | None
    job_id: str | None
    excluded: bool


COLUMNS = [getattr(PointRow, name) for name in Point._fields]
Facts = dict[str | None, dict[str, str]]
EARLIEST, LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def of_trend(
    session: Session, trend_id: int, since: datetime | None = None, until: datetime | None = None
) -> list[Point]:
    """Returns the points, oldest commit first, including the excluded ones."""
    in_range = PointRow.time.between(since or EARLIEST, until or LATEST)
    query = select(*COLUMNS).where(PointRow.trend_id == trend_id, in_range, is_counted(PointRow))
    return list(map(Point._make, session.execute(query.order_by(PointRow.time, PointRow.id)).all()))


def environments(session: Session, ids: Iterable[str | None]) -> Facts:
    found: Facts = {None: {}}
    for chunk in chunks(set(filter(None, ids))):
        rows = session.scalars(select(EnvironmentRow).where(EnvironmentRow.id.in_(chunk)))
        found |= {row.id: row.facts for row in rows}
    return found
