"""Whether two distinct levels follow one another, or are mixed at random as in two-level noise."""

import math

from syncpoint.trends.detection.fit import SHORTEST_LEVEL, Fit

# The log-likelihood by which order must beat chance once a level has been seen on the wrong side.
NEEDED_WITH_STRAYS = 11.0
NEEDED_IF_PLAIN = 8.0
# A history's first step must be one order in this many: 10 points then 3 are one in 286.
ORDERS_NEEDED = 250
ORDERS_NEEDED_IF_PLAIN = 50
# A level this short must hold three more points than strays, or it may be a few spikes close together.
SHORT_LEVEL = 12


def _is_separated(fit: Fit) -> bool:
    """Whether every point after the split lies beyond every point before it."""
    progress = fit.offsets / fit.size
    return bool(progress[: fit.split].max() < progress[fit.split :].min())


def order_margin(fit: Fit, *, first: bool, plain: bool) -> float:
    """Negative if chance could have put the points in this order.

    A `plain` step is one that two-level noise is unlikely to make: very large, or between exact values.
    """
    is_new = fit.offsets / fit.size > 0.5
    count, before, after = len(is_new), fit.split, len(is_new) - fit.split
    early, arrived = int(is_new[:before].sum()), int(is_new[before:].sum())
    least_majority = min(before - 2 * early, 2 * arrived - after)
    if least_majority < SHORTEST_LEVEL and min(before, after) < SHORT_LEVEL:
        return -NEEDED_WITH_STRAYS / 2
    if first and math.comb(count, after) < (ORDERS_NEEDED_IF_PLAIN if plain else ORDERS_NEEDED):
        return -1.0
    if _is_separated(fit):
        return math.inf
    order = _entropy(early + arrived, count) - _entropy(early, before) - _entropy(arrived, after)
    return order - (NEEDED_IF_PLAIN if plain else NEEDED_WITH_STRAYS)


def _entropy(part: int, whole: int) -> float:
    return -sum(count * math.log(count / whole) for count in (part, whole - part) if count)
