"""Brings points, trends and alerts into line with an import that was stored, undone or restored.

A point that has only one import's runs names that import, and shows or hides with it. Any other point that
the import touches is computed again. All of this can be repeated, so another server can finish it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from sqlalchemy import Select, delete, func, select, update
from sqlalchemy.orm import Session

from syncpoint.contract.parsing import invalid
from syncpoint.store import points, series
from syncpoint.store.database import chunks
from syncpoint.store.series import Scale
from syncpoint.store.tables import AlertRow, ImportRow, PeriodChangeRow, PointRow, RunRow, TrendRow, now
from syncpoint.store.tables.imports import IS_UNDER_WAY
from syncpoint.store.tables.points import is_counted
from syncpoint.store.write_steps import FIGURES_A_STEP, Steps
from syncpoint.trends import alert_updates

_HAS_ITS_POINT = (PointRow.point_key == RunRow.point_key) & (PointRow.trend_id == RunRow.trend_id)
# Without a revision a trend is not listed, as before its first point.
_EMPTY_TREND = {"revision": 0, "points": 0, "future_points": 0} | dict.fromkeys(
    ("due_at", "changed_at", "first_time", "latest_value", "latest_commit", "latest_time", "overdue_at")
)


def trends_of(import_id: int) -> Select[int]:
    return select(RunRow.trend_id).where(RunRow.import_id == import_id).distinct()


def check_settled(session: Session, project_id: int, field: str) -> None:
    """A large import works by its trends' ids, so they must not move before it is done."""
    if session.scalar(select(ImportRow.id).filter_by(project_id=project_id).where(IS_UNDER_WAY).limit(1)):
        raise invalid(field, "must wait for a large import that is being stored or undone; try again soon")


def settle(steps: Steps, project_id: int, import_ids: Sequence[int]) -> None:
    """Takes an import and those that it replaced, so that no trend is analysed with a part of the change."""
    trend_ids: set[int] = set()
    own = update(ImportRow).where(ImportRow.id.in_(import_ids))
    with steps.reading() as session:
        changed_at = session.scalar(
            select(func.max(ImportRow.changed_at)).where(ImportRow.id.in_(import_ids))
        )
    for import_id in import_ids:
        for stale in _stale_points(steps, import_id, trend_ids):
            with steps.writing_after(project_id, partial(points.runs_of, points=stale)) as (session, runs):
                points.rewrite(session, stale, runs)
                session.execute(own.values(working_at=now()))
    for some in chunks(sorted(trend_ids)):
        with steps.writing(project_id) as session:
            _follow(session, some)
            session.execute(own.values(working_at=now()))
    with steps.writing(project_id) as session:
        # One that was undone or restored meanwhile is still to be settled.
        session.execute(own.where(ImportRow.changed_at <= changed_at).values(working_at=None))


def _stale_points(steps: Steps, import_id: int, trend_ids: set[int]) -> Iterator[set[points.PointRef]]:
    """Yields, a step's worth at a time, the import's points that are not its alone. Fills `trend_ids`."""
    for group in trends_in_steps(steps, import_id):
        trend_ids.update(group)
        query = select(RunRow.trend_id, RunRow.point_key).outerjoin(PointRow, _HAS_ITS_POINT)
        query = query.where(RunRow.import_id == import_id, RunRow.trend_id.in_(group))
        with steps.reading() as session:
            stale = session.execute(query.where(PointRow.import_id.is_distinct_from(import_id))).all()
        for start in range(0, len(stale), FIGURES_A_STEP):
            yield {(trend_id, key) for trend_id, key in stale[start : start + FIGURES_A_STEP]}


def trends_in_steps(steps: Steps, import_id: int) -> Iterator[list[int]]:
    """Groups the import's trends so that a group has about a step's worth of its runs, or is one trend."""
    counts = (
        select(RunRow.trend_id, func.count()).where(RunRow.import_id == import_id).group_by(RunRow.trend_id)
    )
    with steps.reading() as session:
        sizes = session.execute(counts).all()
    for some in chunks(sizes):
        group, total = [], 0
        for trend_id, size in some:
            group.append(trend_id)
            if (total := total + size) >= FIGURES_A_STEP:
                yield group
                group, total = [], 0
        if group:
            yield group


def _follow(session: Session, trend_ids: Collection[int]) -> None:
    """Queues the trends for analysis. An empty one leaves the lists, and its alerts are withdrawn."""
    empty = session.scalars(select(TrendRow.id).where(TrendRow.id.in_(trend_ids), ~series.HAS_POINTS)).all()
    points.mark_changed(session, set(trend_ids) - set(empty))
    if empty:
        for alert in session.scalars(select(AlertRow).where(AlertRow.trend_id.in_(empty))).all():
            withdrawn = {"outcome": "withdrawn", "recovered_point_key": None, "recovered_time": None}
            alert_updates.store(session, alert.trend, alert_updates.AlertUpdates({alert.id: withdrawn}))
        session.execute(delete(PeriodChangeRow).where(PeriodChangeRow.trend_id.in_(empty)))
        session.execute(update(TrendRow).where(TrendRow.id.in_(empty)).values(_EMPTY_TREND))
    of_series = select(TrendRow.series_id).where(TrendRow.id.in_(trend_ids)).distinct()
    series.choose_headlines(session, session.connection().scalars(of_series).all())


def has_other_runs(session: Session, trend_id: int, import_ids: Collection[int]) -> bool:
    """Says whether the trend has a run that counts, apart from those of these imports."""
    is_other = RunRow.import_id.is_(None) | RunRow.import_id.not_in(import_ids)
    query = select(RunRow.key).select_from(PointRow).join(RunRow, _HAS_ITS_POINT)
    query = query.where(PointRow.trend_id == trend_id, is_other, is_counted(RunRow))
    return session.scalar(query.limit(1)) is not None


def set_scales(session: Session, project_id: int, scales: Mapping[int, tuple[Scale, Scale]]) -> None:
    """Takes each trend's old and new scale. The undone imports keep the old, in case they are restored."""
    if not scales:
        return
    old = {str(trend_id): list(scale) for trend_id, (scale, _) in scales.items()}
    for row in session.scalars(select(ImportRow).filter_by(project_id=project_id, state="undone")):
        row.scales = old | row.scales
    by_scale = defaultdict[Scale, list[int]](list)
    for trend_id, (_, scale) in scales.items():
        by_scale[scale].append(trend_id)
    for scale, trend_ids in by_scale.items():
        for ids in chunks(trend_ids):
            session.execute(update(TrendRow).where(TrendRow.id.in_(ids)).values(scale._asdict()))
