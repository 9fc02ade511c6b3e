"""Measures a script: a steady run of its steps first, and then each step as any other call."""

import itertools
import linecache
import math
import os
import select
import statistics
import sys
from collections.abc import Mapping

import torch

from syncpoint.measure import environment
from syncpoint.measure.profile.attribution import FrameTable
from syncpoint.measure.profile.recompiles import CompilerWatch
from syncpoint.measure.profile.watch import BenchmarkWatch
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.script import summary
from syncpoint.measure.script.line_clock import LineClock
from syncpoint.measure.script.running import RunningScript
from syncpoint.measure.script.step_timer import StepTimer
from syncpoint.measure.script.stepper import ScriptEndedError
from syncpoint.measure.tasks.measure import Measurement
from syncpoint.measure.timers import clock
from syncpoint.measure.timers.plans import Plan
from syncpoint.measure.workloads import builder, work
from syncpoint.protocol.observations import Observations, Phase
from syncpoint.protocol.requests import Measure
from syncpoint.protocol.script import Ending, ScriptRun

_STEADY_SECONDS, _COMPARED_STEADY_SECONDS = 5.0, 2.0
# A script is stopped this long before the job's timeout, or at this share of it, so that it gets a report.
_REPORT_SECONDS, _LATEST_SHARE = 15.0, 0.8
# Without a GPU, lines are timed over this many steps, or as many as fit in these seconds.
_LINE_STEPS, _FEWEST_LINE_STEPS, _LINE_SECONDS = 20, 2, 1.0
# torch and CUDA read these as they start, which is before the script does.
_READ_AT_START = (
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_VISIBLE_DEVICES",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "TORCH_LOGS",
)
_PROFILED = "The script's own torch.profiler ran during these steps, which makes them slower."


def run(task: Measure, reporter: Reporter, script: RunningScript, commands: int) -> None:
    """Anything written to `commands` asks for the report on the steps so far."""
    device = builder.start_device(task.benchmark)
    latest = clock.seconds() + max(task.seconds_left - _REPORT_SECONDS, task.seconds_left * _LATEST_SHARE)

    def must_end() -> Ending | None:
        if select.select([commands], [], [], 0)[0]:
            return "interrupted"
        return "timeout" if clock.seconds() > latest else None

    script.must_end = must_end
    with BenchmarkWatch(task, reporter, first_call=Measurement.first_call) as watch:
        _ScriptMeasurement(task, reporter, device, watch, script).run()
        if failure := script.failure():
            raise failure


class _ScriptMeasurement(Measurement):
    # A step is long, and the steady run has given the figure that matters most.
    default_budget = (60, 1.0, 5.0)
    timer_type = StepTimer
    _timer: StepTimer

    def __init__(
        self,
        task: Measure,
        reporter: Reporter,
        device: torch.device,
        watch: BenchmarkWatch,
        script: RunningScript,
    ) -> None:
        super().__init__(task, reporter, str(script.files.root), device, watch)
        self.attach(script.workload)
        self._script, self._frames = script, FrameTable(script.workload)
        self._variables_at_start = dict(os.environ)
        self._run: ScriptRun | None = None

    def run(self) -> None:
        script = self._script
        try:
            self._measure()
        except ScriptEndedError:
            pass
        finally:
            script.stop()
            self._reporter.observe(Observations(script_end=script.end()))
        if script.started and not self._run and not self._has_broken_gpu():
            self._describe()
            self._report_steps()

    def _measure(self) -> None:
        script, reporter = self._script, self._reporter
        compiler = CompilerWatch(self._workload, self._skipped_graphs)
        reporter.phase("setup")
        script.find_steps()
        reporter.phase("warmup")
        self._describe()
        with self._watch.warming_up():
            self._run_freely(script.steady.warm_up())
        # Compiling again for a second shape is part of any script's warm-up.
        compiler.start()
        compiler.is_timing = True
        reporter.phase("loop")
        seconds = _COMPARED_STEADY_SECONDS if self._task.is_compared else _STEADY_SECONDS
        with self._watch.timing():
            self._run_freely(script.steady.run(self._task.budget_seconds or seconds))
        reporter.observe(Observations(compiler=compiler.stop()))
        run = self._report_steps()
        assert run.steps
        script.step_as_calls()
        times = [step.seconds for step in run.steps.steady]
        self._wall_seconds, self._mean_seconds = statistics.median(times), statistics.fmean(times)
        if self._on_gpu:
            self._time_wall()
            self._watch.read_allocator()
        elif self._task.diagnose:
            script.stepper.perform(self._time_lines(run))
            self._send(run)
        self._finish()

    def _budget(self, phase: Phase) -> float:
        """A script that is asked for few steps may not have many more."""
        steps = None if self._task.is_compared else self._script.steady.wanted_steps
        return min(super()._budget(phase), steps * self._mean_seconds / 2 if steps else math.inf)

    def _run_freely(self, plan: Plan[None]) -> None:
        self._script.sampler.skip()
        steps = self._script.pauses.steps_made()
        self._script.stepper.perform(plan)
        self._timer.calls += max(1, self._script.pauses.steps_made() - steps)

    def _describe(self) -> None:
        """Follows the script's start-up, which may change flags, and makes what `work` refers to."""
        benchmark = self._task.benchmark
        facts = environment.describe(self._device, benchmark.seed)
        self._reporter.observe(
            Observations(environment=facts, work=work.evaluate(benchmark.work, self._workload))
        )

    def _report_steps(self) -> ScriptRun:
        script, frames = self._script, self._frames
        self._run = run = ScriptRun([], {}, summary.compilation_seconds())
        source = script.pauses.source()
        if source and (steady := script.steady.positions(source)):
            steps = summary.StepSummary(source, script.log.changes, steady, script.started)
            run.steps, run.samples = steps.steps(), steps.samples(script.sampler.samples, frames)
            self._reporter.observe(Observations(first_call=run.steps.warm_up[0]))
            if script.own_profiler.ran_since(source.steps[steady.start][0].nanoseconds):
                self._reporter.note("own_profiler", _PROFILED)
        else:
            run.samples = summary.whole_script(script.sampler.samples, frames)
            run.visits = script.line_clock.visits(frames)
        self._send(run)
        for earlier in itertools.takewhile(lambda one: one is not source, script.choice.earlier):
            where = " ({}:{})".format(*earlier.line) if earlier.line else ""
            self._reporter.note(
                "earlier_loop",
                f"An earlier loop, over {earlier.name}{where}, soon ended. It counts as start-up.",
            )
        for name in _set_too_late(self._variables_at_start):
            self._reporter.note(
                "late_variable",
                f"The script sets {name}, but torch had started by then, so that had no effect here. "
                "Set it in the shell, or in the benchmark's env.",
            )
        return run

    def _send(self, run: ScriptRun) -> None:
        run.frames, run.sources = self._frames.frames, self._workload.sources
        self._reporter.observe(Observations(script=run))

    def _time_lines(self, run: ScriptRun) -> Plan[None]:
        """A GPU's diagnosis has the lines. Without one, the host's clock alone tells the truth."""
        script, rounds = self._script, self._script.steady.round_steps
        steps = max(_FEWEST_LINE_STEPS, min(_LINE_STEPS, round(_LINE_SECONDS / self._mean_seconds)))
        steps += -steps % rounds
        lines = LineClock(self._workload.is_users, script.log, on_gpu=False)
        lines.start()
        try:
            timed = 0
            while timed < steps:
                before = len(lines.events)
                lines.resume(script.stepper.frames())
                yield
                lines.pause()
                if script.stepper.is_to_be_repeated():
                    del lines.events[before:]
                else:
                    timed += 1
        finally:
            lines.finish()
        run.visits, run.visited_steps = lines.visits(self._frames), steps

    def _peak_memory(self) -> int:
        return self._timer.peak_memory(self._flush)

    def _has_broken_gpu(self) -> bool:
        """After some errors of a script's, not even its events can be read."""
        try:
            if self._on_gpu:
                torch.cuda.synchronize()
        except RuntimeError:
            if self._script.failure():
                return True
            raise
        return False


def _set_too_late(earlier: Mapping[str, str]) -> list[str]:
    """Libraries set some of these too, for their own subprocesses."""
    text = "".join(linecache.getlines(getattr(sys.modules["__main__"], "__file__", None) or ""))
    return [name for name in _READ_AT_START if name in text and os.environ.get(name) != earlier.get(name)]
