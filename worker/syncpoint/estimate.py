"""Estimates a median with a 95% confidence interval that allows for autocorrelated samples."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

Z_95 = 1.96
# Student's t at 97.5%, for 1 to 9 degrees of freedom.
_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)
_BLOCKS = len(_T_95) + 1


class Estimate(NamedTuple):
    median: float
    low: float
    high: float

    @property
    def relative_half_width(self) -> float:
        return (self.high - self.low) / 2 / self.median


def estimate(samples: Sequence[float]) -> Estimate:
    """Estimates the median of two or more positive samples, given in the order they were taken.

    The rank interval assumes nothing about the distribution, but it does assume independence, and
    a host's speed drifts. The spread between consecutive blocks captures that drift. Each side of
    the interval is the wider of the two.
    """
    ordered = sorted(samples)
    median = statistics.median(ordered)
    rank = max(0, math.floor((len(ordered) - Z_95 * math.sqrt(len(ordered))) / 2) - 1)
    # In logarithms, so that the interval of a time never reaches below zero.
    levels = [math.log(level) for level in block_medians(samples, min(_BLOCKS, len(samples)))]
    factor = math.exp(student_t(len(levels) - 1) * statistics.stdev(levels) / math.sqrt(len(levels)))
    return Estimate(median, min(ordered[rank], median / factor), max(ordered[-1 - rank], median * factor))


def mean_margin(samples: Sequence[float]) -> float:
    """Returns half the interval of the mean of two or more samples, from their blocks' means."""
    blocks = min(_BLOCKS, len(samples))
    spread = statistics.stdev(map(statistics.fmean, _blocks(samples, blocks)))
    return student_t(blocks - 1) * spread / math.sqrt(blocks)


def student_t(freedom: int) -> float:
    """Returns the 97.5% quantile. Beyond the table, the first term of its series is within 1%."""
    return _T_95[freedom - 1] if freedom <= len(_T_95) else Z_95 + (Z_95**3 + Z_95) / (4 * freedom - 4)


def block_medians(samples: Sequence[float], blocks: int) -> list[float]:
    return [statistics.median(block) for block in _blocks(samples, blocks)]


def _blocks(samples: Sequence[float], blocks: int) -> list[Sequence[float]]:
    edges = [len(samples) * block // blocks for block in range(blocks + 1)]
    return [samples[edges[block] : edges[block + 1]] for block in range(blocks)]


def percentile(samples: Sequence[float], percent: int) -> float:
    """Uses the nearest rank, so it always returns a value that was observed."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]
