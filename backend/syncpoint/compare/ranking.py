"""Ranks several implementations by their timings, and says whether another round would make that clearer.

Each gets a 95% interval of its own, and two are ordered only if their intervals do not overlap. That is
stricter than testing each pair's ratio, which among many pairs would often find a difference in the noise.
"""

import itertools
import math
import statistics
from collections.abc import Collection, Mapping, Sequence

from syncpoint.compare import noise, ratios
from syncpoint.compare.measurements import first_log_time
from syncpoint.compare.ratios import LogTime
from syncpoint.contract.ranking import Place, RankedMetric, RankedTime
from syncpoint.contract.result import Result

# An order that intervals this many times as wide would lose may be the luck of one set of processes.
_DOUBT_RATIO = 2

# By an implementation's name.
Samples = Mapping[str, Sequence[float]]
Times = dict[str, RankedTime]


class Contest:
    """Collects the timings of the implementations that could be measured. Their results are the first."""

    def __init__(self, results: Mapping[str, Result], metric: RankedMetric) -> None:
        self.metric, self._results = metric, dict(results)
        self._solo = [{name: first_log_time(metric, result) for name, result in results.items()}]
        self._interleaved: list[Samples] = []

    @property
    def is_interleaved(self) -> bool:
        return bool(self._interleaved)

    @property
    def processes(self) -> int:
        return len(self._interleaved or self._solo)

    def add_interleaved(self, runs: Samples) -> None:
        self._interleaved.append(runs)

    def add_solo(self, samples: Samples) -> None:
        """Ignores a round that lacks an implementation, as when the profiler lost its records."""
        if all(samples.get(name) for name in self._results):
            self._solo.append({name: ratios.log_time(samples[name]) for name in self._results})

    def forget_interleaved(self) -> None:
        self._interleaved.clear()

    def withdraw(self, name: str) -> None:
        del self._results[name]

    def times(self) -> Times:
        """Interleaved runs replace the other timings, since only times taken alike can be ranked."""
        results = self._results
        if not self._interleaved:
            return {
                name: _time([one[name] for one in self._solo], noise.solo(self.metric, result))
                for name, result in results.items()
            }
        rounds = [_of_runs({name: runs[name] for name in results}) for runs in self._interleaved]
        steady, lost = _without_drift({name: [one[name].log for one in rounds] for name in results})
        times = {}
        for name, logs in steady.items():
            middle = statistics.fmean(logs)
            each = [
                LogTime(middle + (log - middle) * math.sqrt(lost), one[name].variance)
                for log, one in zip(logs, rounds, strict=True)
            ]
            # The floor is that of a ratio, which has the noise of two processes.
            times[name] = _time(each, noise.interleaved(results[name]) / math.sqrt(2))
        return times


def places(times: Times, rejected: Collection[str] = ()) -> dict[str, Place]:
    """A rejected implementation keeps its time, but has no rank and moves no other's."""
    ranked = {name: time for name, time in times.items() if name not in rejected}
    fastest = min((time.value for time in ranked.values()), default=None)
    found = {}
    for name, time in times.items():
        found[name] = place = Place(name=name, time=time, ratio=fastest and time.value / fastest)
        if name in ranked:
            place.rank = 1 + sum(other.high < time.low for other in ranked.values())
            place.tied_with = [
                other for other, its in ranked.items() if other != name and _overlap(time, its)
            ]
    return found


def has_ties(times: Times) -> bool:
    return any(_overlap(*pair) for pair in itertools.combinations(times.values(), 2))


def has_narrow_lead(times: Times) -> bool:
    """Says whether two are ordered, but only just."""
    pairs = itertools.combinations(times.values(), 2)
    return any(_overlap(*pair, _DOUBT_RATIO) and not _overlap(*pair) for pair in pairs)


def _overlap(one: RankedTime, other: RankedTime, width: float = 1) -> bool:
    fast, slow = sorted((one, other), key=lambda time: time.value)
    margins = math.log(fast.high / fast.value) + math.log(slow.value / slow.low)
    return math.log(slow.value / fast.value) <= margins * width


def _time(processes: Sequence[LogTime], floor: float) -> RankedTime:
    value, factor = ratios.of_one(processes, floor)
    return RankedTime(value=value, low=value / factor, high=value * factor)


def _of_runs(runs: Samples) -> dict[str, LogTime]:
    steady, lost = _without_drift({name: [math.log(time) for time in times] for name, times in runs.items()})
    each = {name: ratios.log_time([math.exp(log) for log in logs]) for name, logs in steady.items()}
    return {name: LogTime(one.log, one.variance * lost) for name, one in each.items()}


def _without_drift(logs: Samples) -> tuple[dict[str, list[float]], float]:
    """Removes what all implementations share at each moment, which is the host's changing speed.

    That also removes a share of each one's own noise. The second value is the factor that restores it.
    """
    if (count := len(logs)) < 2:
        return {name: list(values) for name, values in logs.items()}, 1
    shared = [statistics.fmean(moment) for moment in zip(*logs.values(), strict=True)]
    usual = statistics.median(shared)
    steady = {
        name: [value - level + usual for value, level in zip(values, shared, strict=True)]
        for name, values in logs.items()
    }
    return steady, count / (count - 1)
