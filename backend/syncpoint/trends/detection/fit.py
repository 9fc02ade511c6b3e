"""A step on a straight line, fitted so that spikes do not move it."""

from dataclasses import dataclass

import numpy as np

from syncpoint.trends.detection.robust import Floats, median, shift, spread

NEAR = 40
SLOPE_GAIN = 6.0
DUST = 1e-10
CLIP_SIGMAS = 2.5


@dataclass(frozen=True)
class Fit:
    values: Floats
    split: int
    baseline: Floats
    """The old level, continued through the whole window."""
    size: float
    noise: float

    @property
    def offsets(self) -> Floats:
        return self.values - self.baseline

    def clipped_offsets(self) -> Floats:
        """One pair of bounds for both sides, so that clipping cannot itself make a step."""
        margin = CLIP_SIGMAS * self.noise
        return np.minimum(np.maximum(self.offsets, min(0, self.size) - margin), max(0, self.size) + margin)


def fit_step(values: Floats, split: int) -> Fit:
    flat = _fit_with_slope(values, split, 0.0)
    sides = [side for side in (values[:split], values[split:]) if len(side) >= 10]
    if not sides:
        return flat
    rises = [side[len(side) // 2 :] - side[: -(len(side) // 2)] for side in sides]
    slopes = np.array([median(rise) / (len(side) // 2) for rise, side in zip(rises, sides, strict=True)])
    weights = np.array([len(side) ** 3 for side in sides])
    slope = float(slopes @ weights / weights.sum())
    if slope**2 * weights.sum() / 12 <= SLOPE_GAIN * flat.noise**2:
        return flat
    sloping = _fit_with_slope(values, split, slope)
    return sloping if sloping.noise < flat.noise else flat


def _fit_with_slope(values: Floats, split: int, slope: float) -> Fit:
    line = slope * np.arange(-split, len(values) - split)
    aligned = values - line
    size = shift(aligned[max(0, split - NEAR) : split], aligned[split : split + NEAR])
    aligned[split:] -= size
    level = median(aligned)
    return Fit(values, split, line + level, size, max(spread(aligned - level), DUST))
