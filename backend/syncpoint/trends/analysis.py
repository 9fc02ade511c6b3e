"""Updates a trend's alerts and dashboard figures from its points."""

import logging
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.exc import OperationalError

from syncpoint.contract.history import PERIOD_DAYS
from syncpoint.store import former_names, future_dates, projects
from syncpoint.store.database import Database, changed_rows, upsert
from syncpoint.store.tables import AlertRow, ImportRow, PeriodChangeRow, SeriesRow, TrendRow, now
from syncpoint.store.tables.imports import IS_UNDER_WAY
from syncpoint.trends import alert_updates, period_change, points, watching
from syncpoint.trends.points import Point

_log = logging.getLogger(__name__)

_RETRY = timedelta(minutes=5)
_LONGEST_PERIOD = timedelta(days=max(filter(None, PERIOD_DAYS.values())) + 1)
_BATCH_SIZE = 20
_IMPORTING_PROJECTS = select(ImportRow.project_id).where(IS_UNDER_WAY)


def analyse_due(database: Database) -> bool:
    """Analyses a batch of due trends, those with new results first. Returns whether there may be more."""
    query = select(TrendRow.id).where(TrendRow.due_at <= now()).order_by(TrendRow.changed_at.nulls_last())
    with database.reading() as session:
        # An import is likely to change its project's imported histories again, and needs the CPU meanwhile.
        if importing := session.scalars(_IMPORTING_PROJECTS).all():
            is_imported = SeriesRow.project_id.in_(importing) & (SeriesRow.kind == "imported")
            query = query.join(TrendRow.series).where(~is_imported)
        due = session.scalars(query.limit(_BATCH_SIZE)).all()
    for trend_id in due:
        _analyse_or_postpone(database, trend_id)
    return bool(due)


def catch_up(database: Database, project: str | None, seconds: float, series_id: str | None = None) -> int:
    """Analyses changed trends for up to `seconds`, so that a page is current. Returns how many remain."""
    deadline = time.monotonic() + seconds
    query = select(TrendRow.id).where(TrendRow.due_at <= now(), TrendRow.changed_at.is_not(None))
    with database.reading() as session:
        if project:
            query = query.where(TrendRow.project_id == projects.find(session, project).id)
        if series_id:
            query = query.where(TrendRow.series_id == former_names.current_series(series_id))
        waiting = list(session.scalars(query))
    while waiting and time.monotonic() < deadline:
        _analyse_or_postpone(database, waiting.pop())
    return len(waiting)


def _analyse_or_postpone(database: Database, trend_id: int) -> None:
    try:
        analyse(database, trend_id)
    except OperationalError:
        # That is no fault of this trend's. With a full disk, each would log a traceback.
        raise
    except Exception:
        # One history that cannot be analysed must not block the others.
        _log.exception("trend %s could not be analysed", trend_id)
        with database.transaction() as session:
            session.execute(update(TrendRow).where(TrendRow.id == trend_id).values(due_at=now() + _RETRY))


def analyse(database: Database, trend_id: int) -> None:
    """Analyses a trend without a lock. If its points change meanwhile, it stores nothing and stays due."""
    future_cutoff = future_dates.cutoff()
    with database.reading() as session:
        # It may have been deleted, or joined to another.
        if not (trend := session.get(TrendRow, trend_id)):
            return
        stored = points.of_trend(session, trend_id)
        included = [point for point in stored if not point.excluded]
        counted = [point for point in included if point.time <= future_cutoff]
        alerts = list(session.scalars(select(AlertRow).where(AlertRow.trend_id == trend_id)))
        tracks = watching.tracks(session, trend, counted)
        facts = points.environments(
            session, (point.environment_id for track in tracks.values() for point in track)
        )
    # Its import was undone after it was found to be due.
    if not (trend.revision or trend.due_at):
        return
    updates = alert_updates.plan(database, trend, tracks, alerts, facts)
    today = now()
    period_changes = _period_changes(trend, counted, updates.steps, today, len(tracks) == 1)
    summary = _summary(counted, included[len(counted) :], today)
    # One whose imports were all undone stays unlisted, also when a rename queues it.
    revision = trend.revision + 1 if stored or trend.series.kind != "imported" else 0
    with database.transaction() as session:
        projects.lock(session, trend.project_id)
        unchanged = update(TrendRow).where(TrendRow.id == trend_id, TrendRow.revision == trend.revision)
        if changed_rows(session, unchanged.values(revision=revision, **summary)):
            upsert(session, PeriodChangeRow, ("trend_id", "period"), period_changes)
            alert_updates.store(session, trend, updates)


def _summary(counted: Sequence[Point], future: Sequence[Point], today: datetime) -> dict[str, Any]:
    latest = counted[-1] if counted else None
    # With no new result, the figures still change when the periods move on or a future point starts to count.
    due = [point.time - future_dates.TOLERANCE for point in future[:1]]
    if latest and latest.time > today - _LONGEST_PERIOD:
        due.append(period_change.midnight(today) + timedelta(days=1))
    return {
        "changed_at": None,
        "due_at": min(due, default=None),
        "points": len(counted),
        "future_points": len(future),
        "first_time": counted[0].time if counted else None,
        "latest_value": latest and latest.value,
        "latest_commit": latest and latest.commit,
        "latest_time": latest and latest.time,
        "overdue_at": period_change.overdue_at([point.time for point in counted]),
    }


def _period_changes(
    trend: TrendRow,
    counted: Sequence[Point],
    keyed_steps: Sequence[tuple[str, float]],
    today: datetime,
    is_one_track: bool,
) -> list[dict[str, Any]]:
    times, values = [point.time for point in counted], [point.value for point in counted]
    indexes = {point.point_key: index for index, point in enumerate(counted)}
    steps = [(indexes[point_key], size) for point_key, size in keyed_steps if point_key in indexes]
    rows = []
    for period in PERIOD_DAYS:
        change = period_change.over_period(times, values, steps, period_change.start_of(period, today))
        worsening, is_clear = None, False
        if change.before is not None and change.after is not None:
            stands_out = change.has_step or (change.has_drifted and is_one_track)
            worsening = period_change.worsening(change.before, change.after, trend.direction)
            is_clear = stands_out and watching.matters(trend, change.before, change.after)
        row = {"trend_id": trend.id, "period": period, "before": change.before, "after": change.after}
        rows.append(row | {"worsening": worsening, "is_clear": is_clear, "sparkline": change.sparkline})
    return rows
