"""Which point is the first of the new level."""

import numpy as np

from syncpoint.trends.detection.fit import Fit
from syncpoint.trends.detection.robust import Floats, median, spread

BINS_PER_SIGMA = 4
HALF_BINS = 160
GRID = np.arange(-HALF_BINS, HALF_BINS + 1) / BINS_PER_SIGMA
KERNEL = np.exp(-0.5 * (np.arange(-8, 9) / 2.0) ** 2)
KERNEL /= KERNEL.sum()
BELL = (
    np.exp(-0.5 * GRID**2) / np.sqrt(2 * np.pi) / BINS_PER_SIGMA + 0.005 / (1 + np.abs(GRID)) / BINS_PER_SIGMA
)
BELL_POINTS = 40


def locate(fit: Fit) -> tuple[int, float]:
    residuals = fit.offsets
    residuals[fit.split :] -= fit.size
    bounded = np.minimum(np.maximum(residuals, -2 * fit.noise), 2 * fit.noise)
    bounded -= bounded.sum() / len(bounded)
    carry = float(bounded[1:] @ bounded[:-1] / (bounded @ bounded + fit.noise**2))
    if carry < 2 / np.sqrt(len(bounded)):
        carry = 0.0
    surprises = _whiten(residuals, carry)
    centre = median(surprises)
    surprises -= centre
    scale = max(spread(surprises), abs(fit.size) / 30, fit.noise / 10)
    bins = np.minimum(np.maximum(np.rint(surprises / scale * BINS_PER_SIGMA), -HALF_BINS), HALF_BINS)
    counts = np.bincount(bins.astype(int) + HALF_BINS, minlength=len(GRID))
    counts[0] = counts[-1] = 0
    density = np.log(np.convolve(counts, KERNEL, "same") + BELL_POINTS * BELL)
    moves = _whiten(fit.offsets, carry) - centre
    expected = np.array([[0], [fit.size], [fit.size * (1 - carry)]])
    old, first, new = np.interp((moves - expected) / scale, GRID, density)
    support = ((old - new).cumsum() + first - old)[1:]
    chances = np.exp(support - support.max())
    total = chances.cumsum()
    best = int(total.searchsorted(total[-1] / 2))
    return best + 1, float(chances[max(0, best - 2) : best + 3].sum() / total[-1])


def _whiten(values: Floats, carry: float) -> Floats:
    whitened = values.copy()
    whitened[1:] -= carry * values[:-1]
    return whitened
