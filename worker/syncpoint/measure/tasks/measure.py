"""Measures one combination of a benchmark's parameters: set up, warm up, time, trace, and diagnose last."""

import math
import statistics
from types import AsyncGeneratorType, CoroutineType, GeneratorType

import torch

from syncpoint.estimate import percentile
from syncpoint.measure import environment, memory, torch_versions
from syncpoint.measure.preloading import ImportRecorder
from syncpoint.measure.profile.passes import Profiler, TimingHints
from syncpoint.measure.profile.recompiles import CompilerWatch, SkippedGraphLog
from syncpoint.measure.profile.watch import BenchmarkWatch
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.timers import clock, stopping, warmup
from syncpoint.measure.timers.cuda_events import LONGEST_BLOCK_SECONDS, EventTimer
from syncpoint.measure.timers.gpu_call import LONGEST_COOLDOWN_SECONDS, GpuCall, cooldown_after
from syncpoint.measure.timers.host_clock import HostTimer
from syncpoint.measure.timers.kernel_trace import KernelTracer
from syncpoint.measure.timers.l2_flush import L2Flush
from syncpoint.measure.timers.token_clock import TokenClock
from syncpoint.measure.workloads import builder, work
from syncpoint.measure.workloads.base import Workload
from syncpoint.measure.workloads.models import Generation, ModelWorkload
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.observations import HostTimings, Observations, Phase, ProfilerFailure, WarmUpSummary
from syncpoint.protocol.requests import Measure
from syncpoint.protocol.trace import LAUNCH_QUEUE_DEPTH

_HOST_PRECISION = 0.01
# Take enough samples for a p99, while the budget lasts.
_FEWEST_TIGHT_WALL_SAMPLES = 100

# A comparison gains more from further processes than from further samples in this one.
_COMPARED_BUDGET = (100, 0.4, 4.0)
_SHARES = {
    "cuda": {"wall": 0.35, "loop": 0.25, "gpu": 0.25, "trace": 0.15},
    "cpu": {"wall": 0.6, "loop": 0.4},
}

# A loop is long enough when its synchronized ends are a small part of it.
_LOOP_SECONDS = 0.02
_LOOP_CALLS = 20
# The wait for a DataLoader is timed for the loop's budget, or up to this many for many workers.
_MOST_INPUT_WAIT_BUDGETS = 4

# A host's speed varies by about a third. A change by more than this factor comes from the code.
_LEVEL_CHANGE = 2.0
_RECHECK_ROUNDS = 3
_LONGEST_RECHECKED_CALL_SECONDS = 0.5

# A phase starts only if its shortest duration, with these margins, fits before the timeout.
_TIME_MARGIN = 1.2
_SPARE_SECONDS = 0.3

# A diagnosis takes about as long as this many calls. One that takes far longer is stopped.
_DIAGNOSIS_CALLS = 15
_SHORTEST_DIAGNOSIS_LIMIT_SECONDS = 60

# A call that usually returns long before its work is done, and once about when it is, may have stalled.
_EARLY_RATIO = 2
_LATE_SHARE = 0.8

_NO_TIME = "There was not enough time left before the job's timeout."
_UNCHECKED_QUEUE = (
    "The call has enough launches to fill the GPU's queue, which would block the host. "
    "`stalls` leaves that out, since {}."
)
_ONE_TOKEN = "Only one token is generated."
_NO_COLD_LOOP = "With a cold L2 there is no unbroken run of calls: each needs a flush first."
_NO_PREPARED_LOOP = "There is no unbroken run of calls: the test has a setup or a teardown between them."
_NO_PREPARED_DIAGNOSIS = (
    "a diagnosis makes calls back to back, and the test has a setup or a teardown between them"
)


def run(task: Measure, reporter: Reporter, own_directory: str) -> None:
    """`own_directory` holds the benchmark's own modules."""
    device = builder.start_device(task.benchmark)
    with BenchmarkWatch(task, reporter, first_call=Measurement.first_call) as watch:
        measurement = Measurement(task, reporter, own_directory, device, watch)

        def measure(workload: Workload) -> list[float]:
            measurement.attach(workload)
            measurement.run()
            return measurement.wall_samples

        builder.run_with(task.benchmark, device, reporter, measure)


def check_has_run(returned: object) -> None:
    if isinstance(returned, GeneratorType | CoroutineType | AsyncGeneratorType):
        raise BenchmarkError(
            f"The timed call only makes a {type(returned).__name__}, whose code would never run. "
            "Run it to its end within the call, as with list() or asyncio.run()."
        )


class Measurement:
    # The default budget is the time of this many calls, kept between these seconds.
    default_budget = (1_000, 1.0, 10.0)
    timer_type = HostTimer

    def __init__(
        self,
        task: Measure,
        reporter: Reporter,
        own_directory: str,
        device: torch.device,
        watch: BenchmarkWatch,
    ) -> None:
        """Is made before the set-up runs, and then given its workload by `attach`."""
        self._task, self._reporter, self._device, self._watch = task, reporter, device, watch
        self._imports = ImportRecorder(own_directory)
        self._skipped_graphs = SkippedGraphLog()
        self._deadline = clock.seconds() + task.seconds_left
        self.wall_samples: list[float] = []

    def attach(self, workload: Workload) -> None:
        task, reporter, device, self._workload = self._task, self._reporter, self._device, workload
        reporter.observe(Observations(work=work.evaluate(task.benchmark.work, workload)))
        if isinstance(workload, ModelWorkload) and workload.note:
            reporter.note(*workload.note)
        self._on_gpu = device.type == "cuda"
        self._flush = self._make_flush() if self._on_gpu and task.benchmark.cold_l2 else None
        self._prepare = workload.before_each_call(self._flush)
        self._timer = self.timer_type.on(device, workload.call, self._prepare)
        self._watch.follow(workload, self._timer, self._flush)
        # The median of `wall`, its mean (which includes rare slow calls), and the p90 of `host`.
        self._wall_seconds = self._mean_seconds = self._host_seconds = 0.0
        self._sometimes_late = False
        self._unmeasured: dict[str, str] = {}

    def _make_flush(self) -> L2Flush:
        return L2Flush()

    def run(self) -> None:
        self._reporter.phase("warmup")
        compiler = CompilerWatch(self._workload, self._skipped_graphs)
        first_call = self.first_call()
        self._reporter.observe(
            Observations(
                first_call=first_call,
                environment=environment.describe(self._device, self._task.benchmark.seed),
            )
        )
        compiler.start()
        with self._watch.warming_up():
            warmed = warmup.warm_up(self._timer.wall_round)
        compiler.is_timing = True
        self._wall_seconds = warmed.call_seconds

        # Code can change speed after any warm-up has ended. The first timings are then taken again.
        steady = self._time_on_host()
        if not steady and self._fits(stopping.FEWEST_SAMPLES * self._mean_seconds + self._budget("wall")):
            steady = self._time_on_host()
        summary = WarmUpSummary(warmed.calls, warmed.seconds, warmed.settled and steady)
        self._reporter.observe(Observations(warmup=summary, compiler=compiler.stop()))
        self._finish()

    def _finish(self) -> None:
        """Takes what comes after the host's timings."""
        if isinstance(self._workload, ModelWorkload) and self._workload.generation:
            self._time_tokens(self._workload.generation)
        if self._task.is_compared:
            shares = memory.shares_taken(self._device)
            self._reporter.observe(Observations(imports=self._imports.so_far(), memory_shares=shares))
        timed = self._time_on_gpu() if self._on_gpu else None
        if timed and self._task.diagnose:
            self._diagnose(*timed)

    def first_call(self) -> float:
        returned: list[object] = []
        seconds, _ = HostTimer.on(
            self._device, lambda: returned.append(self._workload.call()), self._prepare
        ).once()
        check_has_run(returned[0])
        return seconds

    def _budget(self, phase: Phase) -> float:
        calls, shortest, longest = _COMPARED_BUDGET if self._task.is_compared else self.default_budget
        budget = self._task.budget_seconds or min(max(self._wall_seconds * calls, shortest), longest)
        # Leave the later combinations of a grid their share of the job's time, start-up included.
        fair_share = self._task.seconds_left / self._task.measurements_left / 3
        return min(budget, fair_share) * _SHARES[self._device.type][phase]

    def _fits(self, seconds: float) -> bool:
        return clock.seconds() + seconds * _TIME_MARGIN + _SPARE_SECONDS < self._deadline

    def _begin(self, phase: Phase, seconds: float, metrics: tuple[str, ...]) -> bool:
        """Starts the phase if there is time for its fewest samples, which take `seconds`."""
        if not self._fits(max(seconds, self._budget(phase))):
            self._skip(metrics, _NO_TIME)
            return False
        self._reporter.phase(phase)
        return True

    def _skip(self, metrics: tuple[str, ...], reason: str) -> None:
        self._unmeasured |= dict.fromkeys(metrics, reason)
        self._reporter.observe(Observations(unmeasured=self._unmeasured))

    def _time_on_host(self) -> bool:
        """Times `wall`, `host` and `loop`, and returns whether the call's time was steady throughout."""
        with self._watch.timing():
            wall = self.wall_samples = self._time_wall()
            self._watch.read_allocator()
            if self._prepare:
                self._skip(("loop",), _NO_PREPARED_LOOP if self._workload.prepare else _NO_COLD_LOOP)
            else:
                self._time_loop()
        fewest = math.ceil(self._budget("loop") / self._mean_seconds)
        calls = self._watch.input_wait_calls(fewest, _MOST_INPUT_WAIT_BUDGETS * fewest)
        if calls and not self._workload.prepare and self._fits(calls * self._mean_seconds):
            self._watch.time_input_wait(calls)
        if self._wall_seconds > _LONGEST_RECHECKED_CALL_SECONDS or not self._fits(
            _RECHECK_ROUNDS * max(wall)
        ):
            return not warmup.drifts(wall)
        recheck = statistics.median(
            [seconds for _ in range(_RECHECK_ROUNDS) for seconds in self._timer.wall_round()]
        )
        # Compare with the quartiles, since code that is slow on every other call always has two speeds.
        moved = not percentile(wall, 25) / _LEVEL_CHANGE < recheck < percentile(wall, 75) * _LEVEL_CHANGE
        return not moved and not warmup.drifts(wall)

    def _time_wall(self) -> list[float]:
        self._reporter.phase("wall")
        host: list[float] = []

        def draw() -> list[float]:
            pairs = self._timer.round()
            host.extend(seconds for _, seconds in pairs)
            return [seconds for seconds, _ in pairs]

        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats()
        started, calls_before = clock.seconds(), self._timer.calls
        wall, stop = stopping.sample(
            draw, self._budget("wall"), _HOST_PRECISION, fewest_tight=_FEWEST_TIGHT_WALL_SAMPLES
        )
        self._mean_seconds = (clock.seconds() - started) / (self._timer.calls - calls_before)
        self._wall_seconds, self._host_seconds = statistics.median(wall), percentile(host, 90)
        self._sometimes_late = (
            statistics.median(host) * _EARLY_RATIO < self._wall_seconds < max(host) / _LATE_SHARE
        )
        self._reporter.observe(Observations(wall=HostTimings(wall, stop), host=HostTimings(host)))
        if self._on_gpu:
            self._reporter.observe(Observations(memory=self._peak_memory()))
        return wall

    def _peak_memory(self) -> int:
        return memory.peak_memory(self._flush)

    def _time_loop(self) -> None:
        budget = self._budget("loop")
        affordable = int(budget / (2 * stopping.FEWEST_SAMPLES) / self._mean_seconds)
        calls = max(math.ceil(_LOOP_SECONDS / self._mean_seconds), min(_LOOP_CALLS, affordable), 2)
        if self._begin("loop", stopping.FEWEST_SAMPLES * calls * self._mean_seconds, ("loop",)):
            samples, stop = stopping.sample(
                lambda: [self._timer.loop(calls)], budget, _HOST_PRECISION, condense=stopping.join_runs
            )
            self._reporter.observe(Observations(loop=HostTimings(samples, stop)))

    def _time_tokens(self, generation: Generation) -> None:
        """Takes further calls, since streaming copies each token to the host and could change the others."""
        metrics = ("first_token", "next_token")
        if not self._begin("loop", stopping.FEWEST_SAMPLES * self._mean_seconds, metrics):
            return
        try:
            token_clock = TokenClock(generation.stream, generation.tokens)
            self._reporter.observe(token_clock.measure(self._device, self._flush, self._budget("loop")))
        except (TypeError, ValueError, NotImplementedError) as error:
            # Some models have a `generate` of their own. That must not cost the other timings.
            self._skip(metrics, f"This model does not stream its tokens ({error}).")
        else:
            if generation.tokens == 1:
                self._skip(("next_token",), _ONE_TOKEN)

    def _time_on_gpu(self) -> tuple[GpuCall, TimingHints] | None:
        """Times with CUDA events and traces kernels. If that worked, returns what a diagnosis needs."""
        self._reporter.phase("cooldown")
        gpu_call = GpuCall(self._workload.call, self._prepare, cooldown_after(self._wall_seconds))
        if self._fits(LONGEST_COOLDOWN_SECONDS):
            gpu_call.block(LONGEST_COOLDOWN_SECONDS)
            torch.cuda.synchronize()

        # Allow twice the fewest samples, for sizing the blocking kernel and for repeating a trace.
        calls, call_seconds = 2 * stopping.FEWEST_SAMPLES, self._mean_seconds + gpu_call.cooldown_seconds
        block_seconds = min(4 * self._host_seconds, LONGEST_BLOCK_SECONDS)
        stayed_blocked = False
        if self._begin("gpu", calls * (call_seconds + block_seconds), ("gpu",)):
            events = EventTimer(gpu_call).measure(self._host_seconds, self._budget("gpu"))
            stayed_blocked = events.stayed_blocked
            self._reporter.observe(Observations(events=events))
        # Trace last, because a process that has been traced stays slower.
        if not self._begin("trace", calls * call_seconds, ("busy", "launches", "stalls")):
            return None
        trace = KernelTracer(gpu_call).measure(self._wall_seconds, self._budget("trace"))
        self._reporter.observe(Observations(trace=trace))
        if isinstance(trace, ProfilerFailure):
            return None
        unseen = torch_versions.FULL_QUEUE_UNSEEN
        if unseen and max(call.launches for call in trace.calls) >= LAUNCH_QUEUE_DEPTH:
            self._reporter.note("unobserved", _UNCHECKED_QUEUE.format(unseen))
        return gpu_call, TimingHints(self._wall_seconds, trace, stayed_blocked, self._sometimes_late)

    def _diagnose(self, gpu_call: GpuCall, hints: TimingHints) -> None:
        if self._workload.prepare:
            self._reporter.observe(Observations(profile=ProfilerFailure(_NO_PREPARED_DIAGNOSIS)))
            return
        seconds = _DIAGNOSIS_CALLS * self._mean_seconds
        self._reporter.phase("diagnose", _SHORTEST_DIAGNOSIS_LIMIT_SECONDS + 20 * seconds)
        if not self._fits(seconds):
            late = ProfilerFailure("there was not enough time left before the job's timeout")
            self._reporter.observe(Observations(profile=late))
            return
        profiler = Profiler(self._workload, gpu_call, hints, lambda: self._watch.holdings(gpu_call))
        self._reporter.observe(Observations(profile=profiler.profile()))
        self._watch.finish(gpu_call, hints.trace)
