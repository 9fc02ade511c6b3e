"""How far a trend moved over a period, and whether it still reports."""

import bisect
import itertools
import math
import statistics
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from syncpoint.contract.history import PERIOD_DAYS, Period
from syncpoint.report.amounts import is_worse
from syncpoint.trends import thinning

SPARKLINE_WIDTH, SPARKLINE_HEIGHT = 100, 24

_POINTS_OF_A_LEVEL = 5
_POINTS_OF_A_DRIFT = 10
_CANCELLED = 0.25
_SPARKLINE_POINTS = 48
# A line that fills its box makes noise look like change.
_LEAST_SPAN = 0.1
# A weekend, or a short holiday, is no silence.
_SHORTEST_SILENCE_DAYS = 5
_USUAL_GAPS, _GAPS_CONSIDERED, _FEWEST_DAYS = 3, 30, 3


class Movement(NamedTuple):
    before: float | None = None
    after: float | None = None
    has_step: bool = False
    has_drifted: bool = False
    sparkline: str = ""


def start_of(period: Period, today: datetime) -> datetime | None:
    """At midnight UTC, so that a period's figures last for a day."""
    days = PERIOD_DAYS[period]
    return None if days is None else midnight(today) - timedelta(days=days)


def midnight(time: datetime) -> datetime:
    return time.replace(hour=0, minute=0, second=0, microsecond=0)


def over(
    times: Sequence[datetime],
    values: Sequence[float],
    steps: Sequence[tuple[int, float]],
    start: datetime | None,
) -> Movement:
    """From the last point before `start`. Takes each step's index and size, and no level spans a step."""
    inside = bisect.bisect_left(times, start) if start else 0
    if inside == len(values):
        return Movement()
    first = max(inside - 1, 0)
    shown = values[first:]
    if len(shown) < 2:
        return Movement(sparkline=sparkline(shown))
    cuts = [index - first for index, _ in steps if index > first]
    sizes = [size for index, size in steps if index > first]
    count = min(_POINTS_OF_A_LEVEL, len(shown) // 2)
    before = statistics.median(shown[: min([count, *cuts])])
    after = statistics.median(shown[max([len(shown) - count, *cuts]) :])
    # Steps that cancel out leave only noise between the two ends.
    net = sum(sizes)
    has_step = abs(net) > _CANCELLED * max(map(abs, sizes), default=0) and (after - before) / net > 0.5
    return Movement(before, after, has_step, _has_drifted(shown), sparkline(shown))


def _has_drifted(values: Sequence[float]) -> bool:
    """Whether the two ends are farther apart than either is wide, each without its two extremes."""
    if len(values) < 2 * _POINTS_OF_A_DRIFT:
        return False
    low, high = sorted(
        sorted(end)[1:-1] for end in (values[:_POINTS_OF_A_DRIFT], values[-_POINTS_OF_A_DRIFT:])
    )
    return high[0] - low[-1] > max(low[-1] - low[0], high[-1] - high[0])


def worsening(before: float, after: float, direction: str | None) -> float:
    """For sorting. A step from zero, or across it, counts as a doubling."""
    size = (
        abs(math.log(abs(after)) - math.log(abs(before)))
        if before * after > 0
        else math.log(2) * (before != after)
    )
    return size if not size or is_worse(before, after, direction) else -size


def sparkline(values: Sequence[float]) -> str:
    """The points of an SVG polyline."""
    low, high = min(values), max(values)
    span = max(high - low, max(abs(low), abs(high)) * _LEAST_SPAN) or 1
    places = thinning.kept(values, _SPARKLINE_POINTS) if len(values) > 1 else [0, 0]
    return " ".join(
        f"{SPARKLINE_WIDTH * (index / (len(values) - 1) if len(values) > 1 else 1):.3g},"
        f"{SPARKLINE_HEIGHT * (0.5 - (values[index] - (low + high) / 2) / span):.1f}"
        for index in places
    )


def overdue_at(times: Sequence[datetime]) -> datetime | None:
    """When it will count as stopped. What ran only on a day or two was an experiment, and never does."""
    days = sorted({time.date() for time in times})[-_GAPS_CONSIDERED:]
    if len(days) < _FEWEST_DAYS:
        return None
    usual = statistics.median((later - earlier).days for earlier, later in itertools.pairwise(days))
    return times[-1] + timedelta(days=min(max(_SHORTEST_SILENCE_DAYS, _USUAL_GAPS * usual), 365))
