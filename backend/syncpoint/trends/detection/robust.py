"""Summaries that spikes do not move."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

SIGMAS_PER_MEDIAN_DEVIATION = 1.4826
# Relative differences up to this come from floating-point arithmetic, not from the benchmark.
DUST = 1e-10


def median(values: Floats) -> float:
    """At these sizes a fifth of the cost of `np.median`."""
    ordered = np.sort(values, axis=None)
    return float(ordered[(ordered.size - 1) // 2] / 2 + ordered[ordered.size // 2] / 2)


def spread(residuals: Floats) -> float:
    return SIGMAS_PER_MEDIAN_DEVIATION * median(np.abs(residuals))


def shift(before: Floats, after: Floats) -> float:
    """Hodges and Lehmann's estimate. Unlike a difference of medians, it holds in two-level noise."""
    return median(after[:, None] - before)


def ranks(values: Floats) -> Floats:
    """Centred on zero; equal values share a rank."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right") - len(values)) / 2.0


def clip(values: Floats, low: float, high: float) -> Floats:
    """At these sizes half the cost of `np.clip`."""
    return np.minimum(np.maximum(values, low), high)


def correlation(values: Floats) -> float:
    """Of neighbours, less its sampling error. Read from typical moves, so steps and spikes do not count.

    Noise with a correlation of r moves sqrt(1 + r) times as far in two points as in one.
    """
    one, two = (_typical_move(values, lag) for lag in (1, 2))
    if one <= DUST:
        return 0.0
    return min(1.0, max(0.0, (two / one) ** 2 - 1 - 1.6 / math.sqrt(len(values))))


def _typical_move(values: Floats, lag: int) -> float:
    moves = np.sort(np.abs(values[lag:] - values[:-lag]))
    return float(moves[: len(moves) * 4 // 5].mean())
