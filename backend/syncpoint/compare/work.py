"""Decides whether two results measure their work alike, so that a ratio of work or of rates has a meaning."""

import math

from syncpoint.contract.metrics import METRICS
from syncpoint.contract.result import Result

# Two amounts within this share of each other are the same work, however each was found.
_SAME_WORK = 0.01
# How far the shares of GPU time that two counts leave out may differ.
_MOST_UNMODELLED_DIFFERENCE = 0.01


def is_comparable(name: str, old: Result, new: Result) -> bool:
    """Takes a metric that both results have."""
    work = METRICS[name].work
    if work == "items":
        # A ratio of images to tokens would mean nothing.
        return (old.items and old.items.name) == (new.items and new.items.name)
    if work not in ("flops", "bytes") or math.isclose(
        amount(name, old), amount(name, new), rel_tol=_SAME_WORK
    ):
        return True
    # A new declaration changes no work. Nor does moving an operator into a kernel that has no model.
    before, after = _unmodelled_share(name, old), _unmodelled_share(name, new)
    if before is None or after is None:
        return before is after
    return abs(after - before) <= _MOST_UNMODELLED_DIFFERENCE


def amount(name: str, result: Result) -> float:
    """Returns the work of one call that a metric counts, or that a rate divides by its timing."""
    timing = METRICS[name].per
    return result.metrics[name].median * (result.metrics[timing].median if timing else 1)


def margin(name: str, old: Result, new: Result) -> float:
    """Returns the factor by which a rate's ratio is uncertain, beyond its timing's interval.

    Each worker measures its own peaks, so two of them give the same code on the same model of card
    slightly different efficiencies.
    """
    before, after = (one.diagnosis and one.diagnosis.peaks for one in (old, new))
    if METRICS[name].work != "floor" or old.device != new.device or not (before and after):
        return 1.0
    pairs = [(before.memory, after.memory), (before.cache, after.cache), (before.transfer, after.transfer)]
    pairs += [(before.flops[key], after.flops[key]) for key in before.flops.keys() & after.flops.keys()]
    return max((max(pair) / min(pair) for pair in pairs if min(pair) > 0), default=1.0)


def _unmodelled_share(name: str, result: Result) -> float | None:
    """Returns the share of GPU time that a count leaves out, or None if the work was declared."""
    if not result.diagnosis:
        return None
    total = result.diagnosis.total
    counted = total.flops if METRICS[name].work == "flops" else total.bytes
    if not (counted and total.gpu and math.isclose(counted, amount(name, result), rel_tol=1e-6, abs_tol=1)):
        return None
    return (total.unmodelled or 0) / total.gpu
