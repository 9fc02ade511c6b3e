"""The plans that let a script run freely: through its warm-up, and then through the steps that give `loop`.

Both come before any other timing. In a pause a DataLoader's workers catch up, which hides that they lag.
"""

import math
import statistics
from collections.abc import Sequence

from syncpoint.measure.script.own_profiler import OwnProfiler
from syncpoint.measure.script.step_log import Source, StepLog
from syncpoint.measure.timers import clock, warmup
from syncpoint.measure.timers.plans import Plan
from syncpoint.protocol.script import FEWEST_STEPS, MOST_STEPS
from syncpoint.protocol.trace import NANOSECOND

# Workers that lag only a little use up what they had prepared slowly.
_PREFETCH_ROUNDS, _LONGEST_DRAIN_SECONDS = 3, 10.0
# A run has this many steps and lasts at least this long, unless its time runs out first.
_STEPS, _SHORTEST_SECONDS = 200, 1.0
_FEWEST_DEFAULT_STEPS = 4
_LATEST_STEPS = 20
# How long to hope that the script's own profiler will finish.
_PROFILER_PATIENCE_SECONDS = 10.0
# In a script that ended early, a leading step that took this many times the usual is part of the warm-up.
_COLD_RATIO = 1.5


class SteadyRun:
    def __init__(self, log: StepLog, own_profiler: OwnProfiler, wanted_steps: int | None) -> None:
        self._log, self._own_profiler, self.wanted_steps = log, own_profiler, wanted_steps
        # Positions in the source's steps.
        self._first = 0
        self._source: Source | None = None
        self._is_complete = False
        # Workers deliver in bursts, so a mean needs whole rounds of them.
        self.round_steps = 1

    def warm_up(self) -> Plan[None]:
        source, started, times, batches = self._resume(), clock.seconds(), list[float](), 0
        while True:
            yield
            if self._log.chosen is not source:
                return (yield from self.warm_up())
            began, ended = source.steps[-1]
            times.append((ended.nanoseconds - began.nanoseconds) * NANOSECOND)
            loaders = [one for one in self._log.ends(began.changes).elements() if one.loader]
            batches += len(loaders)
            self.round_steps = max([1, *(one.loader.workers for one in loaders if one.loader)])
            prefetched = max((one.prefetched for one in loaders), default=0)
            elapsed = clock.seconds() - started
            is_drained = batches >= _PREFETCH_ROUNDS * prefetched or elapsed > _LONGEST_DRAIN_SECONDS
            if is_drained and warmup.is_over(times, elapsed):
                return

    def run(self, longest_seconds: float) -> Plan[None]:
        source, started = self._resume(), clock.seconds()
        self._first, self._source = len(source.steps), source
        while not self._is_complete:
            yield
            if self._log.chosen is not source:
                yield from self.warm_up()
                return (yield from self.run(longest_seconds))
            if self._first < len(source.steps):
                began = source.steps[self._first][0].nanoseconds
                if (
                    self._own_profiler.ran_since(began)
                    and clock.seconds() < started + _PROFILER_PATIENCE_SECONDS
                ):
                    # The step after it may still be saving its trace.
                    self._first = len(source.steps) + 1
                else:
                    seconds = (clock.nanoseconds() - began) * NANOSECOND
                    self._is_complete = self._is_enough(
                        len(source.steps) - self._first, seconds, longest_seconds
                    )

    def positions(self, source: Source) -> range:
        """Returns the steady steps. If the script ended first, they are chosen from those it made."""
        made = len(source.steps)
        if source is self._source and (
            self._is_complete or made - self._first >= max(self._first, FEWEST_STEPS)
        ):
            return range(self._first, made)
        first = _end_of_warm_up([ended.nanoseconds - began.nanoseconds for began, ended in source.steps])
        # A line's first step is not from the script's start, so it is among these.
        first = max(first, int(source.kind == "line"))
        changes = self._log.changes[source.steps[0][0].changes : source.steps[-1][1].changes]
        prefetched = max((change.source.prefetched for change in changes if change.source), default=0)
        first = max(first, min(_PREFETCH_ROUNDS * prefetched, made // 2))
        return range(max(first, made - (self.wanted_steps or MOST_STEPS)), made)

    def usual_counts(self) -> dict[Source, float]:
        """Returns how often a usual step runs each source, or infinity if that keeps varying."""
        assert self._log.chosen
        latest = self._log.chosen.steps[-_LATEST_STEPS:]
        steps = [self._log.ends(began.changes, ended.changes) for began, ended in latest]
        counts = {source: [step[source] for step in steps] for step in steps for source in step}
        usual = {source: statistics.mode(found) for source, found in counts.items()}
        return {
            source: count if counts[source].count(count) * 2 >= len(steps) else math.inf
            for source, count in usual.items()
        }

    def _resume(self) -> Source:
        """Keeps the pause out of the next step."""
        source = self._log.chosen
        assert source
        source.last = self._log.mark()
        return source

    def _is_enough(self, steps: int, seconds: float, longest_seconds: float) -> bool:
        if self.wanted_steps or steps >= MOST_STEPS:
            return steps >= (self.wanted_steps or MOST_STEPS)
        is_long = (steps >= _STEPS and seconds >= _SHORTEST_SECONDS) or seconds >= longest_seconds
        return is_long and steps >= _FEWEST_DEFAULT_STEPS and steps % self.round_steps == 0


def _end_of_warm_up(times: Sequence[int]) -> int:
    """Leaves out a tenth, and further leading steps that are slow, but keeps at least half."""
    usual, most = statistics.median(times[len(times) // 2 :]), len(times) // 2
    return next((at for at in range(len(times) // 10, most) if times[at] < _COLD_RATIO * usual), most)
