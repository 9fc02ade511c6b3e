"""Whether a window holds a step."""

import math
from dataclasses import dataclass

import numpy as np

from syncpoint.trends.detection.candidates import SHORTEST_LEVEL
from syncpoint.trends.detection.fit import DUST, Fit, fit_step
from syncpoint.trends.detection.location import locate
from syncpoint.trends.detection.noise import step_evidence
from syncpoint.trends.detection.robust import Floats, ranks

NEEDED = 7.0
RANK_COST = 1.0
DISTINCT_SIGMAS = 2.5
ORDER_NEEDED = 11.0
SMALL = 0.015
SMALL_COST = 10.0
LARGE = 0.45
LARGE_BONUS = 4.0
VAGUE_COST = 0.0


@dataclass(frozen=True)
class Verdict:
    split: int
    margin: float


def judge(values: Floats, split: int, *, relative: bool, first: bool) -> Verdict:
    fit = fit_step(values, split)
    if abs(fit.size) <= 10 * DUST:
        return Verdict(split, -math.inf)
    located, certainty = locate(fit)
    if min(located, len(values) - located) < SHORTEST_LEVEL:
        return Verdict(split, -100.0)
    if located != split:
        fit = fit_step(values, located)
    if abs(fit.size) <= 10 * DUST:
        return Verdict(split, -math.inf)
    clipped = fit.clipped_offsets()
    evidence = step_evidence(clipped + fit.baseline - fit.baseline[0], located)
    if evidence < NEEDED + 10 and np.count_nonzero(clipped != fit.offsets) * 0 == 0:
        evidence = max(evidence, step_evidence(ranks(values), located) - RANK_COST)
    margin = evidence - NEEDED - VAGUE_COST * (1 - certainty)
    if relative:
        margin -= SMALL_COST * max(0, math.log(SMALL / abs(fit.size)))
    large = relative and abs(fit.size) > LARGE
    if abs(fit.size) > DISTINCT_SIGMAS * fit.noise:
        margin = min(margin + LARGE_BONUS * large, _order_margin(fit, first, large or fit.noise == DUST))
    return Verdict(located, margin)


def _order_margin(fit: Fit, first: bool, plain: bool) -> float:
    is_new = fit.offsets / fit.size > 0.5
    count, before, after = len(is_new), fit.split, len(is_new) - fit.split
    early, arrived = int(is_new[:before].sum()), int(is_new[before:].sum())
    if min(before - 2 * early, 2 * arrived - after) < SHORTEST_LEVEL and min(before, after) < 12:
        return -5.0
    if early == 0 and arrived == after:
        return math.inf if not first or math.comb(count, after) >= (50 if plain else 250) else -1.0
    return (
        _entropy(early + arrived, count) - _entropy(early, before) - _entropy(arrived, after) - ORDER_NEEDED
    )


def _entropy(part: int, whole: int) -> float:
    return -sum(count * math.log(count / whole) for count in (part, whole - part) if count)
