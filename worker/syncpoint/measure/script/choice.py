"""Decides what ends a step: an optimizer, or else a DataLoader, or else the model's outermost call."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from syncpoint.measure.script.step_log import Source
from syncpoint.measure.timers import clock
from syncpoint.protocol.script import StepKind

# A kind is chosen after this many ends, which shows a cycle of several optimizers. Slow steps need fewer.
_ENDS, _FEWEST_ENDS, _SLOW_SECONDS = 12, 3, 5.0
_REMEMBERED_ENDS = 200
# A loop over one layer, within each step, ends far more often than anything else.
_SHORTEST_MODEL_SECONDS = 0.25
# A script may evaluate, or go through its data, before it trains. So a lesser kind has to recur for this long
# if an optimizer has been made, if the running code looks like training, or if a DataLoader has been used.
_OPTIMIZER_PATIENCE, _TRAINING_PATIENCE, _LOADER_PATIENCE = 120.0, 20.0, 10.0
# Bounds the log's memory.
_MOST_ENDS = 50_000
_TRAINING = re.compile(r"\.backward\(|\.fit\(|Trainer\(")
# Sources whose cycles differ by less than this share take turns.
_SAME_CYCLE = 0.75
_KINDS: tuple[StepKind, ...] = ("line", "optimizer", "loader", "model")


class StepChoice:
    def __init__(self, only_line: bool, running_code: Callable[[], Iterable[str]]) -> None:
        """`running_code` gives the text of the user's files that are on the stack."""
        self._kinds, self._running_code = _KINDS[:1] if only_line else _KINDS[1:], running_code
        self._recent = {kind: deque[Source](maxlen=_REMEMBERED_ENDS) for kind in self._kinds}
        # When each kind ended for the second time. The first can follow minutes of compiling.
        self._since: dict[StepKind, float] = {}
        self._ends = 0
        self._looks_like_training = self.has_optimizer = False

    def add(self, source: Source) -> Source | None:
        """Returns the source that ends a step, as soon as that is clear."""
        if (kind := source.kind) not in self._recent:
            return None
        assert kind
        (recent := self._recent[kind]).append(source)
        self._ends += 1
        if len(recent) == 2:
            self._since[kind] = clock.seconds()
            self._looks_like_training |= any(map(_TRAINING.search, self._running_code()))
        if len(recent) < _FEWEST_ENDS:
            return None
        seconds = clock.seconds() - self._since[kind]
        has_enough = len(recent) >= _ENDS or seconds >= _SLOW_SECONDS
        if (has_enough and seconds >= self._patience(kind)) or self._ends >= _MOST_ENDS:
            return self.best()
        return None

    def best(self) -> Source | None:
        """Goes by what has been seen so far, as it must for a script that has ended."""
        for kind, recent in self._recent.items():
            # Calling a model twice, to warm it up and to time it, is no loop.
            source = _slowest_cycle(recent)
            if source and (kind == "optimizer" or len(source.steps) + 1 >= _FEWEST_ENDS):
                return source
        return None

    def _patience(self, kind: StepKind) -> float:
        if kind in ("line", "optimizer"):
            return 0
        if self.has_optimizer:
            return _OPTIMIZER_PATIENCE
        if self._looks_like_training:
            return _TRAINING_PATIENCE
        if kind == "loader":
            return 0
        return _LOADER_PATIENCE if self._recent["loader"] else _SHORTEST_MODEL_SECONDS


def _slowest_cycle(ends: Sequence[Source]) -> Source | None:
    """Returns the one that recurs least often, such as a generator's optimizer among its critic's steps."""
    positions = defaultdict[Source, list[int]](list)
    for position, source in enumerate(ends):
        positions[source].append(position)
    cycles = {one: (at[-1] - at[0]) / (len(at) - 1) for one, at in positions.items() if len(at) > 1}
    # Not one that only the set-up used.
    cycles = {
        one: cycle for one, cycle in cycles.items() if len(ends) - positions[one][-1] <= 2 * cycle + 1
    } or cycles
    slowest = [one for one, cycle in cycles.items() if cycle > _SAME_CYCLE * max(cycles.values())]
    # Among modules the model, and not its loss. Among others, the one that comes last in a step.
    return max(
        slowest, key=lambda one: one.nanoseconds if one.kind == "model" else positions[one][0], default=None
    )
