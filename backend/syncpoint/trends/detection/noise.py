"""How much better a step explains values than any kind of noise does without one."""

from functools import lru_cache

import numpy as np

from syncpoint.trends.detection.robust import Floats

# Correlation of neighbours, variance of a random walk beside that noise, and prior weight.
KINDS = np.array(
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
)
LOG_PRIOR = np.log(KINDS[:, 2])
STEP_SIGMAS = 4.0
DRIFT_SIGMAS = 6.0
LOG_DRIFT_ODDS = -1.0


def step_evidence(values: Floats, split: int) -> float:
    count = len(values)
    weights, phase, line = _spectra(count)
    data = _cosine_transform(values, phase)
    half_angles = np.arange(1, count) * (np.pi / 2 / count)
    step = np.sin(2 * split * half_angles) / np.sin(half_angles)
    dd, ds, ss, dl, sl, ll = (
        np.array([data * data, data * step, step * step, data * line, step * line, line * line]) @ weights
    )
    ll = ll + 1 / (DRIFT_SIGMAS / 100) ** 2
    prior = np.concatenate(
        [LOG_PRIOR, LOG_PRIOR + LOG_DRIFT_ODDS - np.log(ll * (DRIFT_SIGMAS / 100) ** 2) / 2]
    )
    dd = np.concatenate([dd, dd - dl * dl / ll])
    ds = np.concatenate([ds, ds - dl * sl / ll])
    ss = np.concatenate([ss, ss - sl * sl / ll])
    if dd[0] <= 0:
        return -np.inf
    without = prior - (count - 1) / 2 * np.log(dd)
    left_over = np.maximum(dd - ds * ds / ss, dd * 1e-12)
    with_step = prior - (count - 2) / 2 * np.log(left_over) - np.log(dd * (1 + ss * STEP_SIGMAS**2)) / 2
    return float(np.logaddexp.reduce(with_step) - np.logaddexp.reduce(without))


@lru_cache(maxsize=512)
def _spectra(count: int):  # type: ignore[no-untyped-def]
    angles = np.arange(1, count) * (np.pi / count)
    carry, walk = KINDS[:, 0], KINDS[:, 1]
    cosines = np.cos(angles)[:, None]
    power = 1 / (1 + carry**2 - 2 * carry * cosines) + walk / (2 - 2 * cosines)
    weights = np.exp(np.log(power).mean(axis=0)) / power / (2 * count)
    phase = np.exp(-0.5j * angles)
    return weights, phase, _cosine_transform(np.arange(count, dtype=float), phase)


def _cosine_transform(values: Floats, phase) -> Floats:  # type: ignore[no-untyped-def]
    return 2 * (np.fft.rfft(values, 2 * len(values))[1:-1] * phase).real  # type: ignore[no-any-return]
