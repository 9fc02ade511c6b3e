"""How much better a step explains the values than any kind of noise does without one.

Correlated noise and random walks are close to independent in the cosine basis. There, one weighted sum
gives the likelihood under each kind of noise, with no matrix to invert and nothing to iterate.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from syncpoint.trends.detection.fit import Fit
from syncpoint.trends.detection.robust import Floats

# Each kind of noise: the correlation of neighbours, the relative variance of an added random walk,
# and its prior chance. Every kind is tried both flat and on a slope.
CARRY, WALK, PRIOR = np.array(
    [
        (0.0, 0.0, 0.55),
        (0.3, 0.0, 0.12),
        (0.5, 0.0, 0.10),
        (0.7, 0.0, 0.07),
        (0.85, 0.0, 0.03),
        (0.0, 0.01, 0.04),
        (0.0, 0.06, 0.04),
        (0.0, 0.4, 0.03),
        (1.0, 0.0, 0.02),
    ]
).T
LOG_PRIOR = np.log(PRIOR)
# The prior's widths, in sigmas of the noise; the slope's is per point.
TYPICAL_STEP = 4.0
TYPICAL_SLOPE = np.array([[1e-9], [0.06]])
# Below this share, what a step leaves unexplained is rounding error.
PERFECT_FIT = 1e-12


def step_evidence(fit: Fit) -> float:
    """The logarithm of the Bayes factor for a step at `fit.split`."""
    count = len(fit.values)
    weights, phases, line = _basis(count)
    data = _cosine_transform(fit.clipped(), phases)
    step = (phases ** (2 * fit.split)).imag / phases.imag
    products = np.array([data * data, data * step, step * step, data * line, step * line, line * line])
    data_norm, data_step, step_norm, data_line, step_line, line_norm = products @ weights
    if data_norm.min() <= 0:
        return -math.inf

    # Integrate the slope out. From here on a row is a choice of slope, and a column a kind of noise.
    line_norm = line_norm + TYPICAL_SLOPE**-2
    prior = LOG_PRIOR - np.log(line_norm * TYPICAL_SLOPE**2) / 2
    data_norm = data_norm - data_line**2 / line_norm
    data_step = data_step - data_line * step_line / line_norm
    step_norm = step_norm - step_line**2 / line_norm

    unexplained = np.maximum(1 - data_step**2 / (step_norm * data_norm), PERFECT_FIT)
    without = prior - (count - 1) / 2 * np.log(data_norm)
    gain = -(count - 2) / 2 * np.log(unexplained) - np.log1p(step_norm * TYPICAL_STEP**2) / 2
    return float(np.logaddexp.reduce((without + gain).ravel()) - np.logaddexp.reduce(without.ravel()))


@cache  # Windows are at most 240 points long, so this holds at most 3 MB.
def _basis(count: int) -> tuple[Floats, NDArray[np.complex128], Floats]:
    """Each frequency's weight under each kind of noise, its phase, and its share in a straight line."""
    angles = np.arange(1, count) * (np.pi / count)
    cosines = np.cos(angles)[:, None]
    power = 1 / (1 + CARRY**2 - 2 * CARRY * cosines) + WALK / (2 - 2 * cosines)
    # With a geometric mean of one, every kind has the same determinant, which then cancels.
    power /= np.exp(np.log(power).mean(axis=0))
    phases = np.exp(-0.5j * angles)
    return 1 / (2 * count * power), phases, _cosine_transform(np.arange(count, dtype=np.float64), phases)


def _cosine_transform(values: Floats, phases: NDArray[np.complex128]) -> Floats:
    """`scipy.fft.dct` without the mean's term. Importing SciPy would cost the server over 20 MB."""
    return 2 * (np.fft.rfft(values, 2 * len(values))[1:-1] * phases).real
