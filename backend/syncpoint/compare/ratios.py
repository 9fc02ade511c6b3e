"""Estimates the ratio of two timings, with a 95% interval that includes the noise between processes.

Everything is in logarithms, where a ratio is a difference and its error is the same either way.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from syncpoint.estimate import Z_95, student_t

# This share of samples is dropped at each end, since a host has occasional slow calls.
_TRIMMED_SHARE = 0.2
# Two processes say little about their spread, so the noise floor is trusted up to this variance ratio.
_EXPECTED_VARIANCE_RATIO = 2.5
# Of two logarithms.
_LARGE_DIFFERENCE = 0.3


class LogTime(NamedTuple):
    """The logarithm of one process's timing, and its sampling variance."""

    log: float
    variance: float


class Paired(NamedTuple):
    """The log timings of two interleaved processes, and the variance of their difference."""

    baseline: float
    candidate: float
    variance: float

    def is_within(self, error: float) -> bool:
        """Says whether the ratio has this standard error. A large difference needs less precision."""
        return self.variance <= (error * max(1, abs(self.candidate - self.baseline) / _LARGE_DIFFERENCE)) ** 2


class Ratio(NamedTuple):
    baseline: float
    candidate: float
    low: float
    high: float
    processes: int

    @property
    def value(self) -> float:
        return self.candidate / self.baseline

    def as_rate(self, old_work: float, new_work: float) -> "Ratio":
        """Turns a ratio of times into the ratio of work divided by those times."""
        old, new, more_work = old_work / self.baseline, new_work / self.candidate, new_work / old_work
        return Ratio(old, new, more_work / self.high, more_work / self.low, self.processes)

    def widened(self, factor: float) -> "Ratio":
        return self._replace(low=self.low / factor, high=self.high * factor)


def log_time(samples: Sequence[float]) -> LogTime:
    logs = [math.log(sample) for sample in samples]
    kept, variance = _trimmed(logs)
    return LogTime(statistics.fmean(logs[index] for index in kept), variance)


def log_time_between(median: float, low: float, high: float) -> LogTime:
    return LogTime(math.log(median), (math.log(high / low) / 2 / Z_95) ** 2)


def paired(baseline: Sequence[float], candidate: Sequence[float]) -> Paired:
    """Takes each side's time in each interleaved run, and trims the same runs from both."""
    kept, variance = _trimmed([math.log(new / old) for old, new in zip(baseline, candidate, strict=True)])
    old, new = (statistics.fmean(math.log(side[index]) for index in kept) for side in (baseline, candidate))
    return Paired(old, new, variance)


def of_pairs(pairs: Sequence[Paired], floor: float) -> Ratio:
    """Combines interleaved pairs. `floor` is the least standard deviation of a pair's ratio."""
    differences = [pair.candidate - pair.baseline for pair in pairs]
    expected = floor**2 + statistics.fmean(pair.variance for pair in pairs)
    observed = statistics.variance(differences) if len(pairs) > 1 else 0
    margin = _margin(expected, observed, len(pairs) - 1) / math.sqrt(len(pairs))
    old, new = (statistics.fmean(side) for side in list(zip(*pairs, strict=True))[:2])
    return _ratio(old, new, margin, len(pairs))


def of_sides(baseline: Sequence[LogTime], candidate: Sequence[LogTime], floor: float) -> Ratio:
    """Combines equally many solo processes a side. `floor` is their least standard deviation."""
    count, sides = len(baseline), [[one.log for one in side] for side in (baseline, candidate)]
    expected = floor**2 + statistics.fmean(one.variance for one in (*baseline, *candidate))
    observed = statistics.fmean(map(statistics.variance, sides)) if count > 1 else 0
    margin = _margin(expected, observed, 2 * count - 2) * math.sqrt(2 / count)
    return _ratio(statistics.fmean(sides[0]), statistics.fmean(sides[1]), margin, count)


def of_one(processes: Sequence[LogTime], floor: float) -> tuple[float, float]:
    """Combines one side's processes. Returns their time, and the factor by which it is uncertain."""
    count, logs = len(processes), [one.log for one in processes]
    expected = floor**2 + statistics.fmean(one.variance for one in processes)
    margin = _margin(expected, statistics.variance(logs) if count > 1 else 0, count - 1) / math.sqrt(count)
    return math.exp(statistics.fmean(logs)), math.exp(margin)


def narrowest_margin(floor: float, processes: int) -> float:
    """Returns the factor by which `of_sides` is uncertain at best."""
    return math.exp(Z_95 * floor * math.sqrt(2 / processes))


def _margin(expected: float, observed: float, freedom: int) -> float:
    """Returns one process's margin, from the noise floor or the observed spread, whichever is wider."""
    is_as_expected = freedom < 2 and observed <= expected * _EXPECTED_VARIANCE_RATIO
    return max(
        Z_95 * math.sqrt(expected), (Z_95 if is_as_expected else student_t(freedom)) * math.sqrt(observed)
    )


def _ratio(old: float, new: float, margin: float, processes: int) -> Ratio:
    return Ratio(
        math.exp(old), math.exp(new), math.exp(new - old - margin), math.exp(new - old + margin), processes
    )


def _trimmed(values: Sequence[float]) -> tuple[list[int], float]:
    """Returns the indices of the middle values, and the variance of their mean (Yuen's)."""
    count, cut = len(values), int(len(values) * _TRIMMED_SHARE)
    kept = sorted(range(count), key=values.__getitem__)[cut : count - cut]
    if len(kept) < 2:
        return kept, 0.0
    clipped = [min(max(value, values[kept[0]]), values[kept[-1]]) for value in values]
    return kept, statistics.variance(clipped) * (count - 1) / (len(kept) * (len(kept) - 1))
