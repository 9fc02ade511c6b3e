"""A trend's points, read for judging and for drawing."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import bindparam, select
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

_OF_TREND = (
    select(*COLUMNS)
    .where(PointRow.trend_id == bindparam("trend_id"))
    .where(PointRow.time.between(bindparam("since"), bindparam("until")))
    .order_by(PointRow.time, PointRow.id)
)
_FACTS = select(EnvironmentRow.id, EnvironmentRow.facts).where(EnvironmentRow.id.in_(bindparam("ids")))


class Span(NamedTuple):
    """With both of its ends."""

    since: datetime = datetime.min.replace(tzinfo=UTC)
    until: datetime = datetime.max.replace(tzinfo=UTC)

    @classmethod
    def of(cls, since: datetime | None, until: datetime | None) -> "Span":
        return cls(since or ALWAYS.since, until or ALWAYS.until)


ALWAYS = Span()


def of_trend(session: Session, trend_id: int, span: Span = ALWAYS) -> list[Point]:
    """Oldest commit first, and the excluded ones too."""
    rows = session.connection().execute(_OF_TREND, {"trend_id": trend_id, **span._asdict()}).all()
    return list(map(Point._make, rows))


def environments(session: Session, ids: Iterable[str | None]) -> Facts:
    found: Facts = {None: {}}
    for some in chunks(list(set(filter(None, ids)))):
        rows = session.connection().execute(_FACTS, {"ids": some})
        found |= {row.id: row.facts for row in rows}
    return found
