"""Checks and times the combinations that the search asks for, within the budget. Each loses only itself."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from syncpoint.compare import ratios
from syncpoint.protocol.tuning import Check, Difference, Survey
from syncpoint.runner.tuning.processes import Process, Processes, TrialError
from syncpoint.tuning import tolerance
from syncpoint.tuning.changes import Change
from syncpoint.tuning.search import UNCHANGED, Combination, OutOfTimeError

# A trial has hung after this many times the unchanged code's, and these seconds. cuDNN's search can take 20.
_HANG_RATIO, _SHORTEST_HANG_SECONDS = 10, 60


@dataclass
class Record:
    """All that is known of one combination."""

    # Its time over the unchanged code's, through the chain of references that it was timed beside.
    ratio: float | None = None
    failure: str | None = None
    differences: list[Difference] | None = None
    memory: int | None = None
    # The longest of its processes, since later ones find the compiler's cache filled.
    compilation: float = 0
    warm_up_seconds: float = 0
    # How long its last process took until it could be timed.
    start_seconds: float = 0
    ended: float = field(default_factory=time.monotonic)


@dataclass
class Plan:
    """What the trials need to know, once the reference has run."""

    survey: Survey
    check: Check
    changes: Mapping[str, Change]
    round_calls: Callable[[Combination], int]
    # Returns the seconds that trials may still take.
    seconds_left: Callable[[], float]
    on_start: Callable[[Combination], None]
    on_end: Callable[[], None]


class Trials:
    def __init__(
        self, processes: Processes, plan: Plan, reference_seconds: float, fit_together: bool
    ) -> None:
        self._processes, self._plan, self.fit_together = processes, plan, fit_together
        self.records = {UNCHANGED: Record(ratio=1, differences=[], start_seconds=reference_seconds)}
        # The unchanged code's differences from itself.
        self.own: list[Difference] | None = None
        self.baseline_seconds = 0.0
        self.lost_gpu = False
        self._alone: dict[Combination, ratios.LogTime] = {}

    def ratio(self, changes: Combination, reference: Combination) -> float | None:
        record = self.records.get(changes)
        if record and (record.failure or (record.differences is not None and self.verdict(changes).problem)):
            return None
        found = self._attempt(changes, lambda: self._time(changes, reference))
        return found and math.exp(found.candidate - found.baseline)

    def keeps_results(self, changes: Combination) -> bool:
        if self.records[changes].differences is None:
            self._attempt(changes, lambda: self._check_apart(changes))
        return not (self.records[changes].failure or self.verdict(changes).problem)

    def verdict(self, changes: Combination) -> tolerance.Verdict:
        plan, differences = self._plan, self.records[changes].differences
        if not changes or differences is None:
            return tolerance.Verdict(None, [])
        has_tolerances = (plan.check.rtol, plan.check.atol) != (None, None)
        return tolerance.judge(
            differences, self.own, plan.survey.arithmetic, self.precision(changes), has_tolerances
        )

    def precision(self, changes: Combination) -> str | None:
        lowered = [self._plan.changes[name].precision for name in changes]
        return tolerance.coarser(*lowered) if any(lowered) else None

    def find_own_errors(self) -> None:
        """Runs the unchanged code with nudged inputs. If it refuses those, only chance can show."""
        for nudge in (self._plan.survey.arithmetic, None):
            if self.own is None:
                try:
                    self.own = self._differences(
                        UNCHANGED, dataclasses.replace(self._plan.check, nudge=nudge)
                    )
                except TrialError:
                    self.own = None if nudge else []

    def fresh_round(self, changes: Combination, order: tuple[int, int]) -> ratios.Paired:
        """Times it beside the unchanged code, both in new processes that no check has touched."""
        self._processes.keep_only()
        pair = (UNCHANGED, changes)
        with self._processes.within(2 * self._longest_seconds(changes, math.inf)):
            if not self.fit_together:
                self._alone.clear()
                for index in order:
                    self._time_alone(pair[index])
                return self._apart(changes, UNCHANGED)
            started = {index: self._warmed_up(pair[index], is_checked=False) for index in order}
            return self._processes.interleave(started[0], started[1], order)

    def _attempt(self, changes: Combination, run: Callable[[], ratios.Paired | None]) -> ratios.Paired | None:
        seconds_left = self._plan.seconds_left()
        if seconds_left < self.records[UNCHANGED].start_seconds or self.lost_gpu:
            raise OutOfTimeError
        record, found = self.records.setdefault(changes, Record()), None
        self._plan.on_start(changes)
        try:
            with self._processes.within(longest := self._longest_seconds(changes, seconds_left)):
                found = self._with_retry(changes, run)
        except TrialError as error:
            self.lost_gpu |= error.failure.is_gpu_lost
            if error.failure.kind == "timeout" and longest == seconds_left:
                if record.ratio is None:
                    record.failure, record.ended = "The budget ran out during this trial.", time.monotonic()
                raise OutOfTimeError from None
            whose = "" if error.changes == changes else "The code that it was timed beside failed. "
            record.failure = whose + error.failure.message
        record.ended = time.monotonic()
        # The first gain is shown before this further process. An error can only be excused by it.
        is_excusable = record.differences is not None and self.verdict(changes).problem
        if self.own is None and not is_excusable:
            self._plan.on_end()
        if self.own is None:
            with self._processes.within(self._longest_seconds(UNCHANGED, math.inf)):
                self.find_own_errors()
        self._plan.on_end()
        return found if not self.verdict(changes).problem else None

    def _with_retry(
        self, changes: Combination, run: Callable[[], ratios.Paired | None]
    ) -> ratios.Paired | None:
        try:
            return run()
        except TrialError as error:
            # A script that has stayed for several trials may have run out of steps.
            is_the_references = error.changes != changes and error.failure.kind != "timeout"
            is_crowded = self.fit_together and "contention" in error.failure.causes
            if not (is_the_references or is_crowded):
                raise
        self._processes.keep_only()
        fit_together, self.fit_together = self.fit_together, self.fit_together and not is_crowded
        try:
            return run()
        except TrialError:
            # It fails alone too, so the others can still be timed in pairs.
            self.fit_together = fit_together
            raise

    def _time(self, changes: Combination, reference: Combination) -> ratios.Paired:
        if self.fit_together:
            self._processes.keep_only(changes, reference)
            new = self._warmed_up(changes, is_checked=True)
            found = self._processes.screen(self._warmed_up(reference, is_checked=False), new)
        else:
            for one in (reference, changes):
                self._time_alone(one)
            found = self._apart(changes, reference)
        if not reference:
            self.baseline_seconds = math.exp(found.baseline)
        if changes:
            self.records[changes].ratio = (self.records[reference].ratio or 1) * math.exp(
                found.candidate - found.baseline
            )
        else:
            self.records[reference].ratio = math.exp(found.baseline - found.candidate)
        return found

    def _time_alone(self, changes: Combination) -> None:
        if changes not in self._alone:
            self._processes.keep_only(changes)
            self._alone[changes] = self._processes.alone(self._warmed_up(changes, is_checked=True))
            self._processes.keep_only()

    def _apart(self, changes: Combination, reference: Combination) -> ratios.Paired:
        old, new = self._alone[reference], self._alone[changes]
        return ratios.Paired(old.log, new.log, old.variance + new.variance)

    def _warmed_up(self, changes: Combination, is_checked: bool) -> Process:
        """Code without random numbers is checked in the process that is then timed."""
        record, started = self.records[changes], time.monotonic()
        if not (process := self._processes.find(changes)):
            is_checked = is_checked and record.differences is None and not self._plan.survey.is_random
            check = self._plan.check if is_checked else None
            process = self._processes.start(changes, check, self._plan.round_calls(changes))
            if is_checked:
                record.differences = self._processes.check(process).differences
        if not process.warmed:
            warmed = self._processes.warm_up(process)
            record.memory, record.compilation = warmed.memory, max(record.compilation, warmed.compilation)
            record.warm_up_seconds = max(record.warm_up_seconds, process.warm_up_seconds)
            record.start_seconds = max(time.monotonic() - started, record.start_seconds * (not changes))
        return process

    def _check_apart(self, changes: Combination) -> None:
        self.records[changes].differences = self._differences(changes, self._plan.check)

    def _differences(self, changes: Combination, check: Check) -> list[Difference]:
        if not self.fit_together:
            self._processes.keep_only()
        process = self._processes.start(changes, check, 1)
        differences = self._processes.check(process).differences
        self._processes.end(process)
        return differences

    def _longest_seconds(self, changes: Combination, seconds_left: float) -> float:
        if any(self._plan.changes[name].stage == "slow" for name in changes) and seconds_left < math.inf:
            return seconds_left
        slowest = max(
            self.records[one].warm_up_seconds + self.records[one].start_seconds
            for one in (UNCHANGED, changes)
        )
        return min(seconds_left, max(_SHORTEST_HANG_SECONDS, _HANG_RATIO * slowest))
