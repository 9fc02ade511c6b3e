"""Decides what ends a step: an optimizer, or else a DataLoader, or else the model's outermost call."""

import re
import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from syncpoint.measure.script.step_log import Source
from syncpoint.measure.timers import clock
from syncpoint.protocol.script import StepKind
from syncpoint.protocol.trace import NANOSECOND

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
# The chosen source has stopped once it is this many steps late. A loader or a model must then last this long.
_LATE_STEPS, _LATE_SECONDS = 3, 2.0
# In hindsight, a loop that took less than this share of another's time is not the script's main one.
_MAIN_SHARE = 0.25


class StepChoice:
    def __init__(self, only_line: bool, running_code: Callable[[], Iterable[str]]) -> None:
        """`running_code` gives the text of the user's files that are on the stack."""
        self._kinds, self._running_code = _KINDS[:1] if only_line else _KINDS[1:], running_code
        self._chosen: Source | None = None
        # Those that were chosen before it, and then stopped.
        self.earlier: list[Source] = []
        self._looks_like_training = self._is_training = self.has_optimizer = False
        self._forget()

    def may_end_steps(self, source: Source) -> bool:
        if not (chosen := self._chosen) or source is chosen:
            return source.kind in self._kinds or source.kind is None
        # However long an evaluation takes, only another optimizer takes over from one.
        if source.kind not in self._kinds or (chosen.kind == "optimizer" and source.kind != "optimizer"):
            return False
        return _is_late(chosen)

    def may_give_way_to_a_model(self) -> bool:
        return bool(
            self._chosen
            and self._chosen.kind in ("loader", "model")
            and _is_late(self._chosen, _SHORTEST_MODEL_SECONDS)
        )

    def add(self, source: Source) -> Source | None:
        """Returns the source that ends a step as soon as that is clear, and another if that one stops."""
        if source is self._chosen:
            if self._ends:
                self._forget()
            return None
        if not (kind := source.kind):
            # After a backward pass, there is no need to wait and see whether the script will train.
            if not self._is_training:
                self._is_training = True
                self._forget()
            return None
        (recent := self._recent[kind]).append(source)
        self._ends += 1
        if len(recent) == 2:
            self._since[kind] = clock.seconds()
            self._looks_like_training |= any(map(_TRAINING.search, self._running_code()))
        if len(recent) < _FEWEST_ENDS:
            return None
        seconds = clock.seconds() - self._since[kind]
        has_enough = len(recent) >= _ENDS or seconds >= _SLOW_SECONDS
        if not ((has_enough and seconds >= self._patience(kind)) or self._ends >= _MOST_ENDS):
            return None
        found = (_slowest_cycle(recent) for recent in self._recent.values())
        if chosen := next((one for one in found if one and _recurs(one)), None):
            self.earlier += [self._chosen] if self._chosen else []
            self._chosen = chosen
            self._forget()
        return chosen

    def in_hindsight(self, sources: Iterable[Source]) -> Source | None:
        """For a script that ended first. Its last loop is often a test, so this goes by the time in each."""
        usual = {
            one: statistics.median(ended.nanoseconds - began.nanoseconds for began, ended in one.steps)
            for one in sources
            if one.kind in self._kinds and _recurs(one)
        }
        usual = {one: time for one, time in usual.items() if one.kind == "optimizer"} or usual
        longest = max((time * len(one.steps) for one, time in usual.items()), default=0)
        main = [one for one, time in usual.items() if time * len(one.steps) >= _MAIN_SHARE * longest]
        for kind in self._kinds:
            if cycles := {one: usual[one] for one in main if one.kind == kind}:
                return _slowest(cycles, lambda one: one.steps[0][0].nanoseconds)
        return None

    def _forget(self) -> None:
        self._recent = {kind: deque[Source](maxlen=_REMEMBERED_ENDS) for kind in self._kinds}
        # When each kind ended for the second time. The first can follow minutes of compiling.
        self._since: dict[StepKind, float] = {}
        self._ends = 0

    def _patience(self, kind: StepKind) -> float:
        if kind in ("line", "optimizer"):
            return 0
        if self.has_optimizer:
            return _OPTIMIZER_PATIENCE
        if self._looks_like_training and (self._chosen or not self._is_training):
            return _TRAINING_PATIENCE
        if self._chosen:
            return _LATE_SECONDS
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
    return _slowest(cycles, lambda one: positions[one][0]) if cycles else None


def _slowest(cycles: Mapping[Source, float], first_end: Callable[[Source], int]) -> Source:
    slowest = [one for one, cycle in cycles.items() if cycle >= _SAME_CYCLE * max(cycles.values())]
    # Among modules the model, and not its loss. Among others, the one that comes last in a step.
    return max(slowest, key=lambda one: one.nanoseconds if one.kind == "model" else first_end(one))


def _is_late(source: Source, least_seconds: float = 0) -> bool:
    longest = max(ended.nanoseconds - began.nanoseconds for began, ended in source.steps[-_ENDS:])
    silence = clock.nanoseconds() - source.steps[-1][1].nanoseconds
    return silence > _LATE_STEPS * longest and silence * NANOSECOND > least_seconds


def _recurs(source: Source) -> bool:
    """Calling a model twice, to warm it up and to time it, is no loop."""
    return len(source.steps) + 1 >= (2 if source.kind == "optimizer" else _FEWEST_ENDS)
