"""Collects what each round of a comparison measured, and estimates ratios from it."""

from collections.abc import Mapping, Sequence
from typing import Any

from syncpoint.compare import noise, ratios, work
from syncpoint.compare.ratios import LogTime, Paired, Ratio
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.result import Result

# What each kind of round measures again. Any other metric has only the two results' own figures.
INTERLEAVED_METRICS = ("wall", "host")
SOLO_METRICS = ("busy", "memory")
# One interleaved run's seconds, by metric.
Timings = dict[str, float]


class Measurements:
    """Each list has an entry for each round, with the baseline first. The two results are the first round."""

    def __init__(self, baseline: Result, candidate: Result) -> None:
        self.baseline, self.candidate = baseline, candidate
        # Timings from processes that each had the device to itself.
        self.solo: dict[str, list[tuple[LogTime, LogTime]]] = {}
        self.interleaved: dict[str, list[Paired]] = {}
        # Counts and sizes, and any timing that reaches zero and so has no logarithm.
        self.exact: dict[str, list[tuple[float, float]]] = {}
        for name in METRICS.keys() & baseline.metrics.keys() & candidate.metrics.keys():
            old, new = baseline.metrics[name], candidate.metrics[name]
            if METRICS[name].is_exact or min(old.low, new.low) <= 0:
                self.exact[name] = [(old.median, new.median)]
            elif METRICS[name].is_time:
                self.solo[name] = [(first_log_time(name, baseline), first_log_time(name, candidate))]

    def add_interleaved(self, baseline: Sequence[Timings], candidate: Sequence[Timings]) -> None:
        for name in INTERLEAVED_METRICS:
            times = ([run[name] for run in side] for side in (baseline, candidate))
            self.interleaved.setdefault(name, []).append(ratios.paired(*times))

    def add_solo(self, baseline: Mapping[str, Any], candidate: Mapping[str, Any]) -> None:
        """Takes, by metric, each side's samples of a timing or its one value of an exact metric."""
        for name in baseline.keys() & candidate.keys():
            if name in self.solo:
                self.solo[name].append((ratios.log_time(baseline[name]), ratios.log_time(candidate[name])))
            elif name in self.exact and METRICS[name].is_exact:
                self.exact[name].append((baseline[name], candidate[name]))

    def ratio(self, name: str) -> Ratio:
        """Estimates the ratio of a timing, or of a rate from the rounds of its timing."""
        sides = (self.baseline, self.candidate)
        if timing := METRICS[name].per:
            old_work, new_work = (work.amount(name, one) for one in sides)
            return self.ratio(timing).as_rate(old_work, new_work).widened(work.margin(name, *sides))
        if pairs := self.interleaved.get(name):
            return ratios.of_pairs(pairs, max(map(noise.interleaved, sides)))
        old, new = zip(*self.solo[name], strict=True)
        return ratios.of_sides(old, new, max(noise.solo(name, one) for one in sides))


def first_log_time(name: str, result: Result) -> LogTime:
    metric = result.metrics[name]
    # Further rounds estimate it from their samples, so the first round must too.
    if name in SOLO_METRICS and metric.samples and all(metric.samples):
        return ratios.log_time(metric.samples)
    return ratios.log_time_between(metric.median, metric.low, metric.high)
