"""Runs a script as one side of one round of a comparison."""

import contextlib
import statistics
from collections.abc import Iterable, Iterator

from syncpoint.measure.reporter import Reporter
from syncpoint.measure.script.running import RunningScript
from syncpoint.measure.script.step_timer import StepTimer
from syncpoint.measure.script.stepper import ScriptEndedError
from syncpoint.measure.tasks import interleave
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.messages import Timed, WarmedUp
from syncpoint.protocol.observations import Observations
from syncpoint.protocol.requests import Benchmark, Interleave, TimeCalls, WarmUp
from syncpoint.protocol.script import TOO_FEW_STEPS

_TIMED_STEPS = 3


def run(task: Interleave, reporter: Reporter, script: RunningScript, command_lines: Iterable[bytes]) -> None:
    with needing_steps(script):
        interleave.serve(ScriptSide(task.benchmark, reporter, script), reporter, command_lines)


@contextlib.contextmanager
def needing_steps(script: RunningScript) -> Iterator[None]:
    try:
        yield
    except ScriptEndedError:
        too_few = BenchmarkError(TOO_FEW_STEPS.format("The script", script.end().steps))
        raise script.failure() or too_few from None


class ScriptSide(interleave.ComparisonSide):
    timer_type = StepTimer
    _timer: StepTimer

    def __init__(self, benchmark: Benchmark, reporter: Reporter, script: RunningScript) -> None:
        super().__init__(benchmark, reporter)
        self.attach(script.workload)
        # The workers that a script starts at each epoch would inherit a pinned thread's one core.
        self._script, self._affinity = script, None
        reporter.phase("setup")

    def warm_up(self, command: WarmUp) -> WarmedUp:
        """The script starts only now, since its first steps may tune kernels, and must do that alone."""
        script = self._script
        script.find_steps()
        script.stepper.perform(script.steady.warm_up())
        script.step_as_calls()
        memory = self._timer.peak_memory(self._flush) if self._on_gpu else None
        self._call_seconds = statistics.median(self._timer.once()[0] for _ in range(_TIMED_STEPS))
        self._reporter.observe(Observations(first_call=self._call_seconds))
        return WarmedUp(self._call_seconds, memory, None, cores=[], can_pin=False)

    def time_calls(self, command: TimeCalls) -> Timed:
        if (steps := self._script.steady.round_steps) == 1:
            return super().time_calls(command)
        # Of a round of workers that lag, only one step may wait, and a median would hide it.
        wall, host = map(statistics.fmean, zip(*(self._timer.once() for _ in range(steps)), strict=True))
        return Timed(wall, host)
