"""When a change counts, and when more measuring could still alter that."""

from typing import NamedTuple

from syncpoint.contract.comparison import Verdict


class Decision(NamedTuple):
    verdict: Verdict
    # Whether the whole interval is on one side of the threshold.
    is_settled: bool


def decide(ratio: float, low: float, high: float, threshold: float) -> Decision:
    """A change must be above the threshold, and surely above half of it."""
    limit, half = 1 + threshold, 1 + threshold / 2
    if 1 / limit < low and high < limit:
        return Decision("same", True)
    if ratio > limit and low > half:
        return Decision("slower", low > limit)
    if ratio < 1 / limit and high < 1 / half:
        return Decision("faster", high < 1 / limit)
    return Decision("unsure", False)
