"""Plays observed calls again on a model GPU with one queue: with a faster host, or with fewer stalls."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from typing import NamedTuple

from syncpoint.diagnose import idle
from syncpoint.diagnose.observation import CLOCK_TOLERANCE, Work
from syncpoint.diagnose.waits import Wait

_FASTEST_HOST = 0.2
_SEARCH_STEPS = 8


class Played(NamedTuple):
    nanoseconds: int
    waits: dict[Wait, idle.Span]
    gaps: list[idle.Span]


class _Step(NamedTuple):
    moment: int
    wait: Wait | None
    # A launch's time on the GPU; or how long a wait lasts beyond the work that it waits for.
    nanoseconds: int
    # How many of the launches a wait is for.
    launches: int = 0


class Replay:
    def __init__(self, work: Sequence[Work], waits: Sequence[Wait], start: int, end: int) -> None:
        self._start, self._end = start, end
        starved = {gap_end for _, gap_end in idle.starved(work, start)}
        work = sorted(work, key=lambda op: op.call.start)
        steps, finished = [], [start]
        for op in work:
            # The short gap before an operation that was already queued is part of its cost.
            began = max(op.start, finished[-1]) if op.start in starved else finished[-1]
            steps.append(_Step(op.call.start, None, max(0, op.end - began)))
            finished.append(max(op.end, finished[-1]))
        launched = [op.call.start for op in work]
        for wait in waits:
            done = bisect_right(finished, wait.end + CLOCK_TOLERANCE) - 1
            launches = min(done, bisect_right(launched, wait.start))
            steps.append(
                _Step(wait.start, wait, max(0, wait.end - max(wait.start, finished[launches])), launches)
            )
        self._steps = sorted(steps, key=lambda step: (step.moment, step.wait is not None))
        self._waits = set(waits)

    def play(self, host_scale: float = 1.0, kept: Collection[Wait] | None = None) -> Played:
        """The host's own time is multiplied by `host_scale`. Stalls that are not `kept` take no time."""
        kept = self._waits if kept is None else kept
        now, observed, finished = 0, self._start, [0]
        waits, gaps = {}, []
        for moment, wait, nanoseconds, launches in self._steps:
            now += round(max(0, moment - observed) * host_scale)
            observed = max(observed, wait.end if wait else moment)
            if wait is None:
                if now > finished[-1]:
                    gaps.append((finished[-1], now))
                finished.append(max(now, finished[-1]) + nanoseconds)
            elif wait in kept:
                waits[wait] = (now, max(now, finished[launches]) + nanoseconds)
                now = waits[wait][1]
        now += round(max(0, self._end - observed) * host_scale)
        return Played(max(now, finished[-1]), waits, gaps)

    def host_scale_for(self, nanoseconds: float) -> float:
        """The speed of a host that would take this long, as the one that was timed did."""
        fast, slow = _FASTEST_HOST, 1.0
        for _ in range(_SEARCH_STEPS):
            middle = (fast + slow) / 2
            fast, slow = (fast, middle) if self.play(middle).nanoseconds > nanoseconds else (middle, slow)
        return slow
