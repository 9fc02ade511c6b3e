"""Alerts by commit, newest first."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from syncpoint.contract.alerts import Alert, AlertStatus
from syncpoint.store import projects
from syncpoint.store.database import Database
from syncpoint.store.tables import AlertRow, SeriesRow, TrendRow
from syncpoint.trends import alerts

_MOST_ALERTS_A_GROUP = 40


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
    with database.transaction() as session:
        its = [AlertRow.project_id == projects.find(session, project).id] if project else []
        return read(session, [AlertRow.status.in_(statuses), *its], offset, limit)


def read(session: Session, conditions: Sequence[ColumnElement[bool]], offset: int, limit: int) -> Groups:
    """The conditions may be on an alert's trend, series and project too."""
    key = (AlertRow.project_id, SeriesRow.branch, AlertRow.place)
    commits = session.execute(
        select(*key, func.count(SeriesRow.id.distinct()), func.count().over())
        .join(AlertRow.trend)
        .join(TrendRow.series)
        .join(SeriesRow.project)
        .where(*conditions)
        .group_by(*key)
        .order_by(func.max(AlertRow.time).desc(), func.max(AlertRow.id).desc())
        .offset(offset)
        .limit(limit)
    ).all()
    share = func.abs(AlertRow.after - AlertRow.before) / (
        func.abs(AlertRow.after) + func.abs(AlertRow.before)
    )
    query = (
        alerts.newest(*conditions)
        .order_by(None)
        .order_by(share.desc(), AlertRow.id)
        .limit(_MOST_ALERTS_A_GROUP)
    )
    shown = []
    for *values, series, _ in commits:
        rows = session.scalars(
            query.where(*(column == value for column, value in zip(key, values, strict=True)))
        )
        # A status may have changed since the first query.
        if found := [alerts.describe(row) for row in rows]:
            shown.append(Group(found, series))
    return Groups(shown, commits[0][-1] if commits else 0)
