"""A trend's points, read for judging and for drawing."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from syncpoint.store.bulk import chunks
from syncpoint.store.tables import EnvironmentRow, PointRow


class Point(NamedTuple):
    id: int
    place: str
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


def of_trend(session: Session, trend_id: int, *conditions: ColumnElement[bool]) -> list[Point]:
    """Oldest commit first."""
    query = select(*COLUMNS).where(PointRow.trend_id == trend_id, *conditions)
    rows = session.connection().execute(query.order_by(PointRow.time, PointRow.id)).all()
    return list(map(Point._make, rows))


def environments(session: Session, ids: Iterable[str | None]) -> Facts:
    found: Facts = {None: {}}
    for some in chunks(list(set(filter(None, ids)))):
        rows = session.execute(
            select(EnvironmentRow.id, EnvironmentRow.facts).where(EnvironmentRow.id.in_(some))
        )
        found |= {row.id: row.facts for row in rows}
    return found
