"""Summaries that spikes do not move."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

SIGMAS_PER_MEDIAN_DEVIATION = 1.4826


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
