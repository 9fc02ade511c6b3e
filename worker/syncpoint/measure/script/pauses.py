"""Follows what the hooks report, and pauses the script between its steps."""

from collections import Counter
from collections.abc import Mapping

from syncpoint.measure.compiler_guard import hide_from_compiler
from syncpoint.measure.script.choice import StepChoice
from syncpoint.measure.script.hooks import Hooks
from syncpoint.measure.script.step_log import Source, StepLog
from syncpoint.measure.script.stepper import Stepper


class Pauses:
    def __init__(self, log: StepLog, stepper: Stepper, choice: StepChoice, hooks: Hooks) -> None:
        hide_from_compiler(Pauses, StepChoice)
        self._log, self._stepper, self._choice, self._hooks = log, stepper, choice, hooks
        self._ends = Counter[Source]()
        self._model: Source | None = None
        self._is_due = False

    def source(self) -> Source | None:
        """Returns what ends a step. If the script ended before its steady run did, that is chosen anew."""
        is_cut_short = self._log.is_marking and self._stepper.has_ended.is_set()
        return (
            self._log.chosen
            if self._log.chosen and not is_cut_short
            else self._choice.in_hindsight(self._ends)
        )

    def steps_made(self) -> int:
        return self._ends[source] - (source.kind == "line") if (source := self.source()) else 0

    def move_to_beginnings(self, usual: Mapping[Source, float]) -> None:
        """From here on the script pauses where a step begins, as a loop's body would.

        A `loss.item()` usually follows the optimizer. After a pause there it would find the GPU idle.
        """
        models = [one for one in usual if usual[one] and one.kind == "model"]
        costliest = max(models, key=lambda one: one.nanoseconds, default=None)
        self._model = self._log.chosen if self._log.chosen in models else costliest
        self._log.is_marking, self._stepper.usual = False, usual

    def look_further_if_late(self) -> None:
        """Is called regularly on the task's thread. The loop that takes over may be a new model's."""
        if self._log.is_marking and self._choice.may_give_way_to_a_model():
            self._hooks.watch_all_models()

    def on_begin(self, source: Source) -> None:
        # Not a metric's module, or the like, which is still part of the step before.
        if self._is_due and (source.kind in ("loader", "optimizer") or source is self._model):
            self._is_due = False
            self._stepper.at_step_end()

    def on_end(self, source: Source) -> None:
        log = self._log
        self._ends[source] += 1
        if log.is_marking and self._choice.may_end_steps(source):
            log.mark_end(source)
            if chosen := self._choice.add(source):
                log.chosen = chosen
        if source is log.chosen:
            self._hooks.keep_to_known_models()
        if source is log.chosen or (self._stepper.is_stopping and not log.chosen):
            self._is_due = source.kind in ("optimizer", "model") and not log.is_marking
            if not self._is_due:
                self._stepper.at_step_end()
