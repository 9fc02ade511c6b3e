"""Alerts by commit, newest first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, select
from sqlalchemy.orm import Session

from syncpoint.contract.alerts import Alert, AlertStatus
from syncpoint.store import projects
from syncpoint.store.database import Database
from syncpoint.store.tables import AlertRow, SeriesRow, TrendRow
from syncpoint.trends import alerts

_MOST_ALERTS_A_GROUP = 40
_KEY = (AlertRow.project_id, SeriesRow.branch, AlertRow.place)


class Group(NamedTuple):
    # The largest steps, if there are many.
    alerts: list[Alert]
    series: int


class Groups(NamedTuple):
    shown: list[Group]
    total: int


def page(
    database: Database, project: str | None, statuses: Sequence[AlertStatus], offset: int, limit: int
) -> Groups:
    with database.reading() as session:
        its = [AlertRow.project_id == projects.find(session, project).id] if project else []
        return Reader(AlertRow.status.in_(statuses), *its).read(session, {}, offset, limit)


class Reader:
    """It may be kept, since building its statements takes longer than running them."""

    def __init__(self, *conditions: ColumnElement[bool]) -> None:
        """The conditions may be on an alert's trend, series and project too."""
        matching = select(AlertRow.id).join(AlertRow.trend).join(TrendRow.series).join(SeriesRow.project)
        matching = matching.where(*conditions)
        self._commits = (
            matching.with_only_columns(*_KEY, func.count(SeriesRow.id.distinct()), func.count().over())
            .group_by(*_KEY)
            .order_by(func.max(AlertRow.time).desc(), func.max(AlertRow.id).desc())
            .offset(bindparam("offset"))
            .limit(bindparam("limit"))
        )
        share = func.abs(AlertRow.after - AlertRow.before) / (
            func.abs(AlertRow.after) + func.abs(AlertRow.before)
        )
        rank = func.row_number().over(partition_by=_KEY, order_by=(share.desc(), AlertRow.id))
        ranked = (
            matching.add_columns(rank.label("rank")).where(AlertRow.place.in_(bindparam("places"))).subquery()
        )
        self._largest = (
            alerts.newest(ranked.c.rank <= _MOST_ALERTS_A_GROUP)
            .join(ranked, ranked.c.id == AlertRow.id)
            .order_by(None)
            .order_by(ranked.c.rank)
        )

    def read(self, session: Session, given: Mapping[str, Any], offset: int, limit: int) -> Groups:
        """`given` has the conditions' parameters."""
        commits = (
            session.connection().execute(self._commits, {**given, "offset": offset, "limit": limit}).all()
        )
        if not commits:
            return Groups([], 0)
        rows = defaultdict[tuple[int, str, str], list[AlertRow]](list)
        for row in session.scalars(self._largest, {**given, "places": [commit.place for commit in commits]}):
            rows[row.project_id, row.trend.series.branch, row.place].append(row)
        shown = [
            Group([alerts.describe(row) for row in found], series)
            for project_id, branch, place, series, _ in commits
            # A status may have changed since the first query.
            if (found := rows[project_id, branch, place])
        ]
        return Groups(shown, commits[0][-1])
