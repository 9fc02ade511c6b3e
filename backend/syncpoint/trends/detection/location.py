"""Which point is the first of the new level."""

import math

import numpy as np

from syncpoint.trends.detection.fit import Fit
from syncpoint.trends.detection.robust import Floats, clip, median, spread

# The noise's density is a smoothed histogram, 40 sigmas each way.
BINS_PER_SIGMA = 4
HALF_BINS = 160
SIGMAS = np.arange(-HALF_BINS, HALF_BINS + 1) / BINS_PER_SIGMA
SMOOTHING = np.exp(-0.5 * np.linspace(-4, 4, 17) ** 2)
SMOOTHING /= SMOOTHING.sum()
# It starts from 40 points' worth of a bell with long tails, so that no value is impossible.
ASSUMED_COUNTS = (40 / BINS_PER_SIGMA) * (
    np.exp(-0.5 * SIGMAS**2) / math.sqrt(2 * math.pi) + 0.005 / (1 + np.abs(SIGMAS))
)
# Keeps both levels inside the histogram when there is next to no noise.
MOST_SIGMAS_IN_STEP = 30
CLOSE_ENOUGH = 2


def locate(fit: Fit) -> tuple[int, float]:
    """The median of the split's posterior, and the chance that it is `CLOSE_ENOUGH` to the truth.

    Points are weighed by the noise as it was observed, so that a spike or a run on the other level of
    two-level noise does not pull the split towards itself.
    """
    residuals = fit.residuals
    carry = _carry(clip(residuals, -2 * fit.noise, 2 * fit.noise), fit.noise)
    shocks = _whiten(residuals, carry)
    centre = median(shocks)
    shocks -= centre
    sigma = max(min(fit.grain, spread(shocks)), abs(fit.size) / MOST_SIGMAS_IN_STEP)

    expected = np.array([[0], [fit.size], [fit.size * (1 - carry)]])
    surprises = (_whiten(fit.offsets, carry) - centre - expected) / sigma
    as_old, as_first, as_new = np.interp(surprises, SIGMAS, _log_density(shocks / sigma))
    support = ((as_old - as_new).cumsum() + as_first - as_old)[1:]
    chances = np.exp(support - support.max())
    total = chances.cumsum()
    best = int(total.searchsorted(total[-1] / 2))
    return best + 1, float(chances[max(0, best - CLOSE_ENOUGH) : best + CLOSE_ENOUGH + 1].sum() / total[-1])


def _carry(residuals: Floats, noise: float) -> float:
    """The share of a residual that the next one inherits, or 0 if chance could explain it."""
    centred = residuals - residuals.sum() / len(residuals)
    carry = float(centred[1:] @ centred[:-1] / (centred @ centred + noise**2))
    return carry if carry > 2 / math.sqrt(len(residuals)) else 0.0


def _whiten(values: Floats, carry: float) -> Floats:
    whitened = values.copy()
    whitened[1:] -= carry * values[:-1]
    return whitened


def _log_density(sigmas: Floats) -> Floats:
    bins = np.rint(sigmas * BINS_PER_SIGMA)
    counts = np.bincount(bins[np.abs(bins) < HALF_BINS].astype(int) + HALF_BINS, minlength=len(SIGMAS))
    density: Floats = np.log(np.convolve(counts, SMOOTHING, "same") + ASSUMED_COUNTS)
    return density
