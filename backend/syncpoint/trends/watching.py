"""Decides which trends can raise an alert, and how large a step must be to raise one."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.contract.metrics import METRICS, SCRIPT_HEADLINE, depends_on_host
from syncpoint.store.tables import PointRow, RunRow, TrendRow
from syncpoint.trends import points
from syncpoint.trends.detection.changes import Change, find_changes
from syncpoint.trends.points import Point

# These match the gate's defaults. Two GPUs of one model differ in `busy` by more than half a percent.
_SMALLEST_SHARE, _SMALLEST_SHARE_ON_HOST = 0.01, 0.05
# On each side of a step in a mean, the points whose intervals are looked at.
_POINTS_BESIDE = 5


def is_watched(trend: TrendRow) -> bool:
    if not _is_built_in(trend):
        return trend.series.kind == "imported"
    return METRICS[trend.metric].watched or _is_a_mean_step(trend)


def _is_a_mean_step(trend: TrendRow) -> bool:
    """Not `input_wait`: a wait that costs time shows in `loop`, and one that the GPU hides is free."""
    return _is_built_in(trend) and trend.metric == SCRIPT_HEADLINE and "script" in trend.series.options


def is_of_work(trend: TrendRow) -> bool:
    return _is_built_in(trend) and bool(METRICS[trend.metric].work)


def is_bound_to_host(trend: TrendRow) -> bool:
    """Says whether each host needs its own track. Hosts differ in speed by far more than most steps."""
    return _is_built_in(trend) and trend.series.kind == "gpu" and depends_on_host(trend.metric)


def matters(trend: TrendRow, before: float, after: float) -> bool:
    size = abs(after - before)
    if trend.unit == "count":
        return size >= 0.5
    if not _is_built_in(trend):
        return size > abs(before) * _SMALLEST_SHARE
    share = _SMALLEST_SHARE_ON_HOST if depends_on_host(trend.metric) else _SMALLEST_SHARE
    return size > abs(before) * share and size >= METRICS[trend.metric].smallest_change


def _is_built_in(trend: TrendRow) -> bool:
    """False for imported metrics, and for one that only a newer worker knows, as during an upgrade."""
    return trend.series.kind != "imported" and trend.metric in METRICS


def steps(trend: TrendRow, track: Sequence[Point]) -> list[Change]:
    found = find_changes([point.value for point in track])
    found = [change for change in found if matters(trend, change.before, change.after)]
    return [one for one in found if _is_beyond_intervals(one, track)] if _is_a_mean_step(trend) else found


def _is_beyond_intervals(change: Change, track: Sequence[Point]) -> bool:
    """Says whether most runs on each side rule out the other side's level.

    A rare checkpoint falls into some steady runs and not others, and a few of those in a row look like a
    step. One slow step gives its run an interval that reaches down to the usual level.
    """
    sides = (
        (track[max(change.index - _POINTS_BESIDE, 0) : change.index], change.after),
        (track[change.index : change.index + _POINTS_BESIDE], change.before),
    )
    return all(sum(_allows(point, level) for point in side) < len(side) / 2 for side, level in sides)


def _allows(point: Point, level: float) -> bool:
    margin = level * _SMALLEST_SHARE_ON_HOST / 2
    return (point.low or point.value) - margin <= level <= (point.high or point.value) + margin


def tracks(session: Session, trend: TrendRow, counted: list[Point]) -> dict[str | None, list[Point]]:
    """Returns the sequences in which to look for steps: one for each host, if the metric depends on it."""
    if not is_bound_to_host(trend):
        return {None: counted}
    columns = (RunRow.point_key, RunRow.value, RunRow.environment_id, RunRow.job_id)
    stored_keys = select(PointRow.point_key).where(PointRow.trend_id == trend.id)
    is_in_trend = RunRow.point_key.in_(stored_keys) & (RunRow.trend_id == trend.id)
    runs = session.execute(select(*columns).where(is_in_trend, ~RunRow.excluded, ~RunRow.superseded)).all()
    facts = points.environments(session, (run.environment_id for run in runs))
    by_point_key = defaultdict[str, dict[str | None, list[Any]]](lambda: defaultdict(list))
    for run in sorted(runs, key=lambda run: run.value):
        by_point_key[run.point_key][facts[run.environment_id].get("host")].append(run)
    by_host = defaultdict[str | None, list[Point]](list)
    for point in counted:
        for host, host_runs in by_point_key[point.point_key].items():
            middle = host_runs[(len(host_runs) - 1) // 2]
            value = statistics.median(run.value for run in host_runs)
            by_host[host].append(
                point._replace(value=value, environment_id=middle.environment_id, job_id=middle.job_id)
            )
    return by_host
