"""Warms up until the time of a call is stable, and detects a time that keeps drifting."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from syncpoint.estimate import block_medians
from syncpoint.measure.timers import clock

_TOLERANCE = 0.05
# Compiled code with CUDA graphs is first fast on its third call, and a GPU's frequency takes time to rise.
_FEWEST_CALLS = 6
_SHORTEST_SECONDS = 0.1
# Two long calls that agree are evidence enough.
_LONG_CALL_SECONDS = 1.0
# Warm-up gives up once it has reached both the calls and the seconds of either pair.
_LIMITS = ((30, 2.0), (6, 20.0))

_DRIFT_BLOCKS = 6
_DRIFT_STEP = 1.02
_DRIFT_TOTAL = 1.25


class WarmUp(NamedTuple):
    calls: int
    seconds: float
    settled: bool
    call_seconds: float


def warm_up(draw: Callable[[], list[float]]) -> WarmUp:
    times: list[float] = []
    started = clock.seconds()
    while True:
        times += draw()
        elapsed = clock.seconds() - started
        if is_over(times, elapsed):
            usual = statistics.median(times[len(times) * 2 // 3 :])
            return WarmUp(len(times), elapsed, _has_settled(times, elapsed), usual)


def is_over(times: Sequence[float], elapsed: float) -> bool:
    has_given_up = any(len(times) >= calls and elapsed >= seconds for calls, seconds in _LIMITS)
    return has_given_up or _has_settled(times, elapsed)


def _has_settled(times: Sequence[float], elapsed: float) -> bool:
    return elapsed >= _SHORTEST_SECONDS and _is_stable(times)


def _is_stable(times: Sequence[float]) -> bool:
    if len(times) >= _FEWEST_CALLS:
        _, earlier, later = block_medians(times, 3)
    elif len(times) >= 2 and min(times[-2:]) >= _LONG_CALL_SECONDS:
        earlier, later = times[-2:]
    else:
        return False
    return abs(later / earlier - 1) <= _TOLERANCE


def drifts(times: Sequence[float]) -> bool:
    """Returns whether the times rise or fall throughout. Noise or a single step is not drift."""
    if len(times) < _DRIFT_BLOCKS:
        return False
    levels = block_medians(times, _DRIFT_BLOCKS)
    if levels[0] > levels[-1]:
        levels.reverse()
    steady = all(later > earlier * _DRIFT_STEP for earlier, later in itertools.pairwise(levels))
    return steady and levels[-1] > levels[0] * _DRIFT_TOTAL
