"""Ties the steps that are found now to the alerts that were raised before, and says how each has turned out.

The detector looks at a whole history afresh each time, so a faint step can shift, or drop out for a while.
An alert must do neither.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from syncpoint.contract.alerts import Outcome
from syncpoint.trends.detection.changes import Change

_FARTHEST_SHIFT = 30
_ALIKE_SIZES = 2.5
# Shares of a step: what is left of it once it has recovered, and what it needs to be back.
_RECOVERED, _RETURNED = 0.25, 0.75
_FEW, _MANY = 3, 15
# A point at the very level of the other side counts for 0.5.
_LEAST_GAIN = 0.35


@dataclass(frozen=True)
class Step:
    """`index` is None for one that is older than the values."""

    index: int | None
    before: float
    after: float
    outcome: Outcome | None = None
    # Whether it only undoes an earlier step.
    is_recovery: bool = False

    @property
    def size(self) -> float:
        return self.after - self.before

    def share_at(self, value: float) -> float:
        """0 at the old level and 1 at the new."""
        return (value - self.before) / self.size


def reconcile(values: Sequence[float], found: Sequence[Change], known: Sequence[Step]) -> list[Step]:
    """The known steps as they stand now, in their order, and then the new ones."""
    pairs = _pairs(found, known)
    steps = [
        _followed(values, step, found[pairs[number]]) if number in pairs else step
        for number, step in enumerate(known)
    ]
    new = [number for number in range(len(found)) if number not in pairs.values()]
    pairs |= {len(steps) + offset: number for offset, number in enumerate(new)}
    steps += [Step(found[number].index, found[number].before, found[number].after) for number in new]

    judged, recoveries = [], _recoveries(found)
    for number, step in enumerate(steps):
        # Where it is found now, so that it is not taken for a later step.
        start = found[pairs[number]].index if number in pairs else step.index
        later = [change for change in found if start is None or change.index > start]
        outcome = _outcome(values, step, number in pairs, later)
        is_recovery = found[pairs[number]] in recoveries if number in pairs else step.is_recovery
        judged.append(replace(step, outcome=outcome, is_recovery=is_recovery))
    return judged


def _recoveries(found: Sequence[Change]) -> set[Change]:
    """A step that follows a recovery is a new departure, though it undoes that recovery."""
    recoveries: set[Change] = set()
    for number, change in enumerate(found):
        step = Step(change.index, change.before, change.after)
        if change not in recoveries and (recovery := _recovery(step, found[number + 1 :])):
            recoveries.add(recovery)
    return recoveries


def _pairs(found: Sequence[Change], known: Sequence[Step]) -> dict[int, int]:
    """From a known step's number to a found one's, the nearest first."""
    candidates = sorted(
        (abs(change.index - step.index), known_number, found_number)
        for known_number, step in enumerate(known)
        for found_number, change in enumerate(found)
        if step.index is not None and _is_the_same(step, step.index, change, found)
    )
    pairs: dict[int, int] = {}
    for _, known_number, found_number in candidates:
        if known_number not in pairs and found_number not in pairs.values():
            pairs[known_number] = found_number
    return pairs


def _is_the_same(step: Step, index: int, change: Change, found: Sequence[Change]) -> bool:
    shift, share = abs(change.index - index), (change.after - change.before) / step.size
    if share <= 0 or shift > _FARTHEST_SHIFT:
        return False
    if shift == 0:
        return True
    # Otherwise a small step that was dismissed could hide a large one beside it.
    is_alike = 1 / _ALIKE_SIZES < share < _ALIKE_SIZES
    first, last = sorted((index, change.index))
    is_next = not any(first < other.index < last for other in found)
    return is_alike and is_next and (step.outcome is None or shift < _FEW)


def _followed(values: Sequence[float], step: Step, change: Change) -> Step:
    """It moves only if the points in between clearly belong on the other side."""
    moved = replace(step, index=change.index, before=change.before, after=change.after)
    assert step.index is not None
    first, last = sorted((step.index, change.index))
    leaning = sum(min(max(moved.share_at(value), 0), 1) - 0.5 for value in values[first:last])
    gain = leaning if change.index < step.index else -leaning
    return moved if gain > _LEAST_GAIN else replace(moved, index=step.index)


def _recovery(step: Step, later: Sequence[Change]) -> Change | None:
    """The first later step that ends at the old level or beyond, or that undoes this one at once."""
    for number, change in enumerate(later):
        undone = (change.before - change.after) / step.size
        if undone > 0 and (
            step.share_at(change.after) <= _RECOVERED or (number == 0 and undone >= _RETURNED)
        ):
            return change
    return None


def _outcome(values: Sequence[float], step: Step, is_found: bool, later: Sequence[Change]) -> Outcome | None:
    shares = [step.share_at(value) for value in values[step.index or 0 :]]
    if not is_found and step.index is not None and step.outcome != "recovered":
        if step.outcome == "withdrawn" or _has_lost_its_points(values, step, step.index):
            return "withdrawn"
        # A short-lived level passes for a burst of noise once it is over.
        if len(shares) > _FEW and max(shares[-_FEW:]) <= _RECOVERED:
            return "recovered"
    if _recovery(step, later) or (len(shares) > _MANY and statistics.median(shares[-_MANY:]) <= _RECOVERED):
        return "recovered"
    if step.outcome == "recovered":
        is_back = is_found and min(shares[-_FEW:]) >= _RETURNED
        has_successor = any((change.after - change.before) / step.size > 0 for change in later)
        return None if is_back and not has_successor else "recovered"
    return None if is_found else step.outcome


def _has_lost_its_points(values: Sequence[float], step: Step, index: int) -> bool:
    """To exclusions, to repeated runs, or to earlier points that arrived late."""
    old, new = values[max(index - 2 * _FEW, 0) : index], values[index : index + _FEW]
    if not old or len(new) < _FEW:
        return True
    return (statistics.median(new) - statistics.median(old)) / step.size < 0.5
