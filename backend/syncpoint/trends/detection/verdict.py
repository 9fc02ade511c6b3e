"""Where the step in a window is, and how strong the case for it."""

import math
from dataclasses import dataclass

from syncpoint.trends.detection.evidence import step_evidence
from syncpoint.trends.detection.fit import SHORTEST_LEVEL, Fit, fit_step
from syncpoint.trends.detection.location import CLOSE_ENOUGH, locate
from syncpoint.trends.detection.ordering import order_margin
from syncpoint.trends.detection.robust import DUST, Floats

SMALLEST_STEP = 10 * DUST
# Levels further apart than this can be told apart point by point.
DISTINCT_SIGMAS = 2.5
# A short history cannot rule out a random walk, however clear its step. So evidence is added for a step
# that is large, or that stands far clear of a settled level.
LARGE_BONUS = 7.0
OBVIOUS_BONUS = 9.0
OBVIOUS_SIGMAS = 5.5
OBVIOUS_STEP = 0.06
SETTLED_POINTS = 7
# Launch-bound wall times sit on levels up to 40% apart; noise seldom makes more.
LARGE_STEP = math.log(1.55)
# The edge also moves when only the noise grows, so the bulk of the values must follow it this far.
EDGE_AGREEMENT = 0.4
# It is a second look at the same points, and so a second chance for luck.
EDGE_COST = 0.5
# Below any evidence, so that such candidates go first.
OUT_OF_ORDER = -10.0


@dataclass(frozen=True)
class Verdict:
    fit: Fit
    evidence: float
    certainty: float = 0.0
    """The chance that the split is within two points of the truth."""

    @property
    def shorter_level(self) -> int:
        return min(self.fit.split, len(self.fit.values) - self.fit.split)


def judge(values: Floats, split: int, *, logarithmic: bool, first: bool) -> Verdict:
    """`split` is a guess, and `first` says that the window opens the history."""
    fit = fit_step(values, split)
    certainty = 0.0
    # A guess that was far off gave the wrong levels, so the place that they point to is checked once more.
    for _ in range(2):
        if abs(fit.size) <= SMALLEST_STEP:
            break
        located, certainty = locate(fit)
        if min(located, len(values) - located) < SHORTEST_LEVEL:
            return Verdict(fit, -math.inf)
        distance = abs(located - fit.split)
        if distance:
            fit = fit_step(values, located)
        if distance <= CLOSE_ENOUGH:
            break
    if abs(fit.size) <= SMALLEST_STEP:
        return Verdict(fit, -math.inf)

    bonus = 0.0
    if abs(fit.size) > DISTINCT_SIGMAS * fit.noise:
        large = logarithmic and abs(fit.size) > LARGE_STEP
        exact = abs(fit.offsets[: fit.split]).max() <= DUST
        margin = order_margin(fit, first=first, plain=large or exact)
        if margin < 0:
            return Verdict(fit, OUT_OF_ORDER + margin)
        bonus = OBVIOUS_BONUS if _is_obvious(fit) else LARGE_BONUS * large
    evidence = step_evidence(fit)
    if fit.edge and fit.edge.size and fit.size / fit.edge.size > EDGE_AGREEMENT:
        evidence = max(evidence, step_evidence(fit.edge) - EDGE_COST)
    return Verdict(fit, evidence + bonus, certainty)


def _is_obvious(fit: Fit) -> bool:
    """By the standard deviation: with few points, a robust spread is often far too small by luck."""
    if fit.split < SETTLED_POINTS or abs(fit.size) < OBVIOUS_STEP:
        return False
    return bool(abs(fit.size) > OBVIOUS_SIGMAS * fit.residuals.std())
