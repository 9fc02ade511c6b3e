"""A step on a straight line, fitted so that spikes and two-level noise do not move it."""

from dataclasses import dataclass, replace

import numpy as np

from syncpoint.trends.detection.robust import DUST, Floats, clip, median, shift, spread

# Two points may be two spikes.
SHORTEST_LEVEL = 3
# Points on each side that give a step its size; further ones would bring drift into it.
NEAR = 30
# The points that a side needs to show a slope, and the standard errors that the slope needs to be used.
SHORTEST_SLOPE = 16
SLOPE_SIGMAS = 3.0
CLIP_SIGMAS = 1.5
# At this length the bounds are twice as wide, since the noise itself is in doubt.
FEW_POINTS = 10
BLOCK = 4
# Timing noise mostly adds, so the floor is the edge to follow unless the ceiling is this much smoother.
CEILING_ADVANTAGE = 1.3
# An edge with less than this share of the values' noise means that the noise has two levels.
NARROW_EDGE = 0.4


@dataclass(frozen=True)
class Fit:
    values: Floats
    split: int
    line: Floats
    """The old level, continued through the whole window."""
    size: float
    noise: float
    grain: float
    """The noise within one level of two-level noise; otherwise the same as `noise`."""
    edge: "Fit | None" = None
    """The same step fitted to the `sharper_edge` of the values, where there are enough."""

    @property
    def offsets(self) -> Floats:
        return self.values - self.line

    @property
    def residuals(self) -> Floats:
        residuals = self.offsets
        residuals[self.split :] -= self.size
        return residuals

    def clipped(self) -> Floats:
        """Both sides get the same bounds, so that clipping cannot itself make a step."""
        margin = CLIP_SIGMAS * self.noise * (1 + (FEW_POINTS / len(self.values)) ** 2)
        bounded = clip(self.offsets, min(0, self.size) - margin, max(0, self.size) + margin)
        return bounded + (self.line - float(self.line[0]))


def fit_step(values: Floats, split: int) -> Fit:
    fit = _fit_line(values, split)
    if min(split, len(values) - split) < SHORTEST_LEVEL * BLOCK:
        return fit
    edge = _fit_line(sharper_edge(values[split % BLOCK :]), split // BLOCK)
    if DUST < edge.noise < NARROW_EDGE * fit.noise:
        return replace(fit, edge=edge, size=edge.size, grain=2 * edge.noise)
    return replace(fit, edge=edge)


def sharper_edge(values: Floats) -> Floats:
    """The least value of each block, or the greatest: one level of two-level noise, without the other."""
    blocks = np.sort(values[: len(values) - len(values) % BLOCK].reshape(-1, BLOCK))
    roughness = np.abs(blocks[1:] - blocks[:-1]).sum(axis=0)
    return blocks[:, 0 if roughness[0] <= CEILING_ADVANTAGE * roughness[-1] else -1]


def _fit_line(values: Floats, split: int) -> Fit:
    """With a slope only if it is clear: a slope fitted to noise would spoil the step's size."""
    flat = _fit_at_slope(values, split, 0.0)
    weighted_slopes = precision = 0.0
    for side in (values[:split], values[split:]):
        if len(side) >= SHORTEST_SLOPE:
            lag, weight = len(side) // 2, len(side) ** 3 / 12
            weighted_slopes += weight * median(side[lag:] - side[:-lag]) / lag
            precision += weight
    if abs(weighted_slopes) <= SLOPE_SIGMAS * flat.noise * precision**0.5:
        return flat
    sloping = _fit_at_slope(values, split, weighted_slopes / precision)
    return sloping if sloping.noise < flat.noise else flat


def _fit_at_slope(values: Floats, split: int, slope: float) -> Fit:
    rise = np.arange(-split, len(values) - split, dtype=np.float64) * slope
    aligned = values - rise
    size = shift(aligned[max(0, split - NEAR) : split], aligned[split : split + NEAR])
    aligned[split:] -= size
    level = median(aligned)
    noise = max(spread(aligned - level), DUST)
    return Fit(values, split, rise + level, size, noise, grain=noise)
