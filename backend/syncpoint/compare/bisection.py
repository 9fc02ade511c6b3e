"""Searches a line of commits for the steps in one metric, by comparing two commits at a time.

Commits are positions, from 0 for the good one. The search finds one step by halving, and confirms it with new
measurements. It then looks for another for as long as those found leave some of the change unexplained.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from syncpoint.contract.comparison import Comparison
from syncpoint.contract.metrics import METRICS

_MOST_MEASUREMENTS = 3
# A wrong turn ends at a commit that is not confirmed, so the search starts over this often.
_MOST_FRUITLESS_SEARCHES = 2
# A count changes by whole numbers.
COUNT_THRESHOLD = 0.5


class Effect(NamedTuple):
    """A log ratio, or a difference of counts, with the half-width of its 95% interval."""

    value: float
    margin: float

    def joined(self, other: "Effect") -> "Effect":
        """Combines two measurements of the same thing, and widens the interval if they disagree."""
        if not (self.margin and other.margin):
            return min(self, other, key=lambda one: one.margin)
        weights = (self.margin**-2, other.margin**-2)
        value = (self.value * weights[0] + other.value * weights[1]) / sum(weights)
        scatter = abs(self.value - other.value) / math.hypot(self.margin, other.margin)
        return Effect(value, sum(weights) ** -0.5 * max(1, scatter))

    def times(self, sign: float) -> "Effect":
        return Effect(self.value * sign, self.margin)

    def exceeds(self, threshold: float) -> bool | None:
        """Decides as the gate does. None means unclear."""
        if self.value > threshold and self.value - self.margin > threshold / 2:
            return True
        return False if self.value + self.margin < threshold else None


def effect_of(compared: Comparison, metric: str) -> Effect | None:
    """Returns None if the metric was not compared. A rise is positive."""
    if not (change := compared.metrics.get(metric)):
        return None
    spec = METRICS[metric]
    if metric == "stalls" and compared.stalls:
        # By their place, since a new stall may have replaced another.
        gained, unclear = (
            sum(one.change == kind for one in compared.stalls) for kind in ("gained", "unclear")
        )
        return Effect(gained, unclear)
    if spec.unit == "count":
        return Effect(change.candidate - change.baseline, 0)
    if spec.is_exact and abs(change.candidate - change.baseline) < spec.smallest_change:
        return Effect(0, 0)
    if not (change.ratio and change.low and change.high):
        # From or to zero.
        old, new = (one + (spec.smallest_change or 1) for one in (change.baseline, change.candidate))
        return Effect(math.log(new / old), 0)
    return Effect(math.log(change.ratio), math.log(change.high / change.low) / 2)


# Compares two positions, the older first, well enough to tell a change of that size. None is a failure.
Measure = Callable[[int, int, float], Effect | None]


def settled(measure: Callable[[], Effect | None], is_clear: Callable[[Effect], bool]) -> Effect | None:
    """Measures again while the answer is unclear."""
    effect = measure()
    for _ in range(_MOST_MEASUREMENTS - 1):
        if effect is None or is_clear(effect) or (further := measure()) is None:
            break
        effect = effect.joined(further)
    return effect


class Step(NamedTuple):
    """A confirmed change. Any commits between the two could not be measured."""

    old: int
    new: int
    effect: Effect


class Search:
    def __init__(self, last: int, total: Effect, threshold: float, measure: Measure) -> None:
        """`total` is the rise from position 0 to `last`, and `measure` must give a step as a rise too."""
        self._last, self._total, self._measure = last, total, measure
        # Half of a small change, or its one step would itself be unclear.
        self._threshold = min(threshold, total.value / 2)
        self._broken = set[int]()
        self.steps: list[Step] = []
        # Whether some of the change is still there in a stretch where no step could be confirmed.
        self.has_remainder = False

    def run(self, suspects: Iterable[tuple[int, int]] = ()) -> Iterator[Step]:
        """Yields each step once it is confirmed. Other benchmarks' steps, the `suspects`, go first."""
        for old, new in suspects:
            if self._unexplained() > self._threshold:
                yield from self._confirm(old, new)
        fruitless = 0
        while (sought := self._unexplained()) > self._threshold and fruitless < _MOST_FRUITLESS_SEARCHES:
            known, self.has_remainder = len(self.steps), False
            for old, new in self._gaps():
                effect = self._compare(old, new, sought) if known or fruitless else self._total
                if effect and effect.value > self._threshold:
                    self.has_remainder = True
                    yield from self._confirm(*self._narrowed(old, new, effect.value))
            if not self.has_remainder:
                return
            fruitless += len(self.steps) == known
        self.has_remainder &= self._unexplained() > self._threshold

    def _unexplained(self) -> float:
        return self._total.value - sum(step.effect.value for step in self.steps)

    def _gaps(self) -> list[tuple[int, int]]:
        edges = [0, *(edge for step in self.steps for edge in step[:2]), self._last]
        return [(old, new) for old, new in zip(edges[::2], edges[1::2], strict=True) if old < new]

    def _narrowed(self, old: int, new: int, size: float) -> tuple[int, int]:
        while untried := [one for one in range(old + 1, new) if one not in self._broken]:
            middle = min(untried, key=lambda one: abs(2 * one - old - new))
            if (effect := self._compare(old, middle, size)) is None:
                self._broken.add(middle)
            elif effect.exceeds(self._threshold) or effect.value > size / 2:
                new, size = middle, effect.value
            else:
                old = middle
        return old, new

    def _confirm(self, old: int, new: int) -> Iterator[Step]:
        """The measurements that led here are not counted, since they were chosen for looking like a step."""
        overlaps = any(old < step.new and step.old < new for step in self.steps)
        if not overlaps and (effect := self._compare(old, new)) and effect.exceeds(self._threshold):
            self.steps = sorted([*self.steps, step := Step(old, new, effect)])
            yield step

    def _compare(self, old: int, new: int, sought: float = 0) -> Effect | None:
        """It is enough to know that most of the change that is `sought` lies elsewhere."""

        def is_clear(effect: Effect) -> bool:
            return effect.exceeds(self._threshold) is not None or effect.value + effect.margin < sought / 2

        return settled(lambda: self._measure(old, new, max(self._threshold, sought / 3)), is_clear)
