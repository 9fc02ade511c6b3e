"""Checks and times the combinations that the search asks for, within the budget. Each loses only itself."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from syncpoint.compare import ratios
from syncpoint.protocol.tuning import Check, Difference
from syncpoint.runner.tuning.editor import Editor
from syncpoint.runner.tuning.processes import Process, Processes, TrialError
from syncpoint.tuning import tolerance
from syncpoint.tuning.search import UNCHANGED, Combination, OutOfTimeError

# A trial has hung after this many times the unchanged code's, and these seconds. cuDNN's search can take 20.
_HANG_RATIO, _SHORTEST_HANG_SECONDS = 10, 60


@dataclass
class Record:
    """All that is known of one combination."""

    # Its time and the unchanged code's, from its most precise screening.
    timed: ratios.Paired | None = None
    failure: str | None = None
    differences: list[Difference] | None = None
    memory: int | None = None
    # The longest of its processes, since later ones find the compiler's cache filled.
    compilation: float = 0
    warm_up_seconds: float = 0
    # How long its latest process took until it could be timed.
    start_seconds: float = 0
    ended: float = field(default_factory=time.monotonic)

    @property
    def ratio(self) -> float | None:
        return _ratio(self.timed) if self.timed else None


class Trials:
    def __init__(
        self,
        processes: Processes,
        editor: Editor,
        check: Check,
        reference_seconds: float,
        before_trial: Callable[[Combination], float],
    ) -> None:
        """`before_trial` returns the seconds that trials may still take."""
        self._processes, self._editor, self._check = processes, editor, check
        self._reference_seconds, self._before_trial = reference_seconds, before_trial
        self.fit_together = True
        self.records = {UNCHANGED: Record(differences=[])}
        # The unchanged code's differences from itself.
        self._own: list[Difference] | None = None
        self.lost_gpu = False
        self._times_alone: dict[Combination, list[float]] = {}

    def ratio(self, changes: Combination, reference: Combination) -> float | None:
        record = self.records.setdefault(changes, Record())
        if not changes:
            return 1 / (self.records[reference].ratio or 1)
        if record.failure or self.verdict(changes).problem:
            return None
        found: list[ratios.Paired] = []
        self._attempt(changes, lambda: found.append(self._time(changes, reference)))
        return _ratio(found[0]) if found and not self.verdict(changes).problem else None

    def seconds(self, changes: Combination) -> float | None:
        timed = self.records[changes].timed
        return math.exp(timed.candidate) if timed else None

    def keeps_results(self, changes: Combination) -> bool:
        record = self.records[changes]

        def check() -> None:
            record.differences = self._differences(changes, self._check)

        if record.differences is None:
            self._attempt(changes, check)
        return not (record.failure or self.verdict(changes).problem)

    def verdict(self, changes: Combination) -> tolerance.Verdict:
        check, differences = self._check, self.records[changes].differences
        if not changes or differences is None:
            return tolerance.Verdict(None, [])
        has_tolerances = (check.rtol, check.atol) != (None, None)
        arithmetic = self._editor.survey.arithmetic
        return tolerance.judge(differences, self._own, arithmetic, self.precision(changes), has_tolerances)

    def precision(self, changes: Combination) -> str | None:
        lowered = [change.precision for change in self._editor.chosen(changes)]
        return tolerance.coarser(*lowered) if any(lowered) else None

    def find_own_errors(self) -> None:
        """Runs the unchanged code with nudged inputs, once a trial has been checked.

        That can only excuse an error, so it waits until a first gain has been shown.
        """
        if self._own is not None or all(
            one.differences is None for name, one in self.records.items() if name
        ):
            return
        self._own = []
        # If the code refuses nudged inputs, only chance can show.
        for nudge in (self._editor.survey.arithmetic, None):
            with contextlib.suppress(TrialError), self._processes.within(self._seconds_to_hang(UNCHANGED)):
                self._own = self._differences(UNCHANGED, dataclasses.replace(self._check, nudge=nudge))
                return

    def fresh_round(self, sides: Sequence[Combination], backwards: bool) -> dict[Combination, list[float]]:
        """Times them in new processes that no check has touched."""
        self._processes.keep_only()
        self._times_alone.clear()
        with self._processes.within(sum(map(self._seconds_to_hang, sides))):
            return dict(zip(sides, self._times(sides, backwards, is_final=True), strict=True))

    def _attempt(self, changes: Combination, run: Callable[[], None]) -> None:
        record, seconds_left = self.records[changes], self._before_trial(changes)
        if seconds_left < self._reference_seconds or self.lost_gpu:
            raise OutOfTimeError
        self.find_own_errors()
        # There is no telling how long compiling may take.
        is_slow = any(change.stage == "slow" for change in self._editor.chosen(changes))
        longest = min(seconds_left, math.inf if is_slow else self._seconds_to_hang(changes))
        try:
            with self._processes.within(longest):
                self._with_retry(changes, run)
        except TrialError as error:
            self.lost_gpu |= error.failure.is_gpu_lost
            if error.failure.kind == "timeout" and longest == seconds_left:
                record.failure = None if record.timed else "The budget ran out during this trial."
                raise OutOfTimeError from None
            whose = "" if error.changes == changes else "The code that it was timed beside failed. "
            message = error.failure.message
            for change in self._editor.chosen(error.changes):
                message = change.explain(message)
            record.failure = whose + message
        finally:
            record.ended = time.monotonic()
        if self.verdict(changes).problem:
            self.find_own_errors()

    def _with_retry(self, changes: Combination, run: Callable[[], None]) -> None:
        try:
            run()
        except TrialError as error:
            # A script that has stayed for several trials may have run out of steps.
            is_anothers = error.changes != changes and error.failure.kind != "timeout"
            is_crowded = self.fit_together and "contention" in error.failure.causes
            if not (is_anothers or is_crowded):
                raise
            self._processes.keep_only()
            fit_together, self.fit_together = self.fit_together, self.fit_together and not is_crowded
            try:
                run()
            except TrialError:
                # It fails alone too, so the others can still be timed together.
                self.fit_together = fit_together
                raise

    def _time(self, changes: Combination, reference: Combination) -> ratios.Paired:
        # The trial starts first, since it may fail at once.
        timed = found = ratios.paired(*self._times([reference, changes], backwards=True))
        # The unchanged code is the slowest, so timing it each time would take most of the budget.
        if known := self.records[reference].timed:
            candidate = known.candidate + found.candidate - found.baseline
            timed = ratios.Paired(known.baseline, candidate, known.variance + found.variance)
        record = self.records[changes]
        record.timed = min(timed, record.timed or timed, key=lambda one: one.variance)
        return found

    def _times(
        self, timed: Sequence[Combination], backwards: bool, is_final: bool = False
    ) -> list[list[float]]:
        """`backwards` is the order in which they start."""
        step = -1 if backwards else 1
        if not self.fit_together:
            return [self._time_alone(one) for one in timed[::step]][::step]
        self._processes.make_room_for(*timed)
        return self._processes.interleave([self._warmed_up(one) for one in timed[::step]][::step], is_final)

    def _time_alone(self, changes: Combination) -> list[float]:
        if changes not in self._times_alone:
            self._processes.keep_only(changes)
            self._times_alone[changes] = self._processes.alone(self._warmed_up(changes))
            self._processes.keep_only()
        return self._times_alone[changes]

    def _warmed_up(self, changes: Combination) -> Process:
        """Code without random numbers is checked in the first process that times it."""
        record, started = self.records[changes], time.monotonic()
        if not (process := self._processes.find(changes)):
            check = self._check if record.differences is None and not self._editor.survey.is_random else None
            process = self._processes.start(changes, check)
            if check:
                record.differences = self._processes.check(process).differences
        if not process.warmed:
            warmed = self._processes.warm_up(process)
            record.memory, record.compilation = warmed.memory, max(record.compilation, warmed.compilation)
            record.warm_up_seconds = max(record.warm_up_seconds, process.warm_up_seconds)
            record.start_seconds = time.monotonic() - started
        return process

    def _differences(self, changes: Combination, check: Check) -> list[Difference]:
        if not self.fit_together:
            self._processes.keep_only()
        process = self._processes.start(changes, check)
        differences = self._processes.check(process).differences
        self._processes.end(process)
        return differences

    def _seconds_to_hang(self, changes: Combination) -> float:
        longest = max(
            self._reference_seconds, *(self.records[one].warm_up_seconds for one in (UNCHANGED, changes))
        )
        return max(_SHORTEST_HANG_SECONDS, _HANG_RATIO * longest)


def _ratio(timed: ratios.Paired) -> float:
    return math.exp(timed.candidate - timed.baseline)
