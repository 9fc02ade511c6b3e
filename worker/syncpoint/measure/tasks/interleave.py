"""Runs one side of one round of a comparison. After the set-up, it acts only on the worker's commands."""

import math
import statistics
from collections.abc import Iterable
from pathlib import Path

import torch

from syncpoint.measure import heap
from syncpoint.measure.cpu_affinity import ThreadAffinity
from syncpoint.measure.memory import peak_memory
from syncpoint.measure.outputs.capture import capture
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.timers import clock, warmup
from syncpoint.measure.timers.gpu_call import LONGEST_COOLDOWN_SECONDS, GpuCall, cooldown_after
from syncpoint.measure.timers.host_clock import HostTimer
from syncpoint.measure.timers.kernel_trace import KernelTracer
from syncpoint.measure.timers.l2_flush import L2Flush
from syncpoint.measure.workloads import builder
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol import codec
from syncpoint.protocol.messages import Looped, SetUp, Timed, Traced, WarmedUp
from syncpoint.protocol.observations import KernelTrace, Observations
from syncpoint.protocol.requests import (
    Benchmark,
    Interleave,
    SideCommand,
    TimeCalls,
    TimeLoop,
    TraceKernels,
    WarmUp,
)
from syncpoint.python_versions import assert_never

# A run is short, since a host changes speed within tens of milliseconds.
_RUN_SECONDS = 0.008
_WATCHED_ROUNDS = 2
# A loop has this many calls, so that its synchronized ends matter little, unless they take this long.
_LOOP_CALLS, _LONG_LOOP_SECONDS = 5, 0.2


def run(task: Interleave, reporter: Reporter, command_lines: Iterable[bytes]) -> None:
    side = ComparisonSide(task.benchmark, reporter)

    def take_part(workload: Workload) -> None:
        side.attach(workload)
        serve(side, reporter, command_lines)

    builder.run_with(task.benchmark, side.device, reporter, take_part)


def serve(side: "ComparisonSide", reporter: Reporter, command_lines: Iterable[bytes]) -> None:
    reporter.send(SetUp())
    for line in command_lines:
        command: SideCommand = codec.loads(SideCommand, line)
        match command:
            case WarmUp():
                reporter.send(side.warm_up(command))
            case TimeCalls():
                reporter.send(side.time_calls(command))
            case TraceKernels():
                reporter.send(side.trace_kernels(command))
            case _:
                assert_never(command)


class ComparisonSide:
    timer_type = HostTimer

    def __init__(self, benchmark: Benchmark, reporter: Reporter, owns_process: bool = True) -> None:
        """Is made before the set-up runs, and then given its workload by `attach`.

        Sides in a caller's process share its heap and its threads, and leave both as they are.
        """
        if owns_process:
            heap.keep_freed_memory()
            self._padding = heap.randomize_layout()
        self.device = device = builder.start_device(benchmark)
        self._reporter, self._seed, self._on_gpu = reporter, benchmark.seed, device.type == "cuda"
        self._is_cold, self._owns_process = self._on_gpu and benchmark.cold_l2, owns_process

    def attach(self, workload: Workload) -> None:
        self.workload, self._flush = workload, L2Flush() if self._is_cold else None
        self._prepare = workload.before_each_call(self._flush)
        self._timer = self.timer_type.on(self.device, workload.call, self._prepare)
        self._affinity = ThreadAffinity() if self._owns_process else None
        self._call_seconds = 0.0

    def warm_up(self, command: WarmUp) -> WarmedUp:
        outputs_error = self._save_outputs(Path(command.outputs_file)) if command.outputs_file else None
        self._reporter.observe(Observations(first_call=self._timer.once()[0]))
        self._call_seconds = warmup.warm_up(self._timer.wall_round).call_seconds
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats()
        if not self._affinity:
            return WarmedUp(self._call_seconds, None, outputs_error, cores=[], can_pin=False)
        cores, can_pin = self._affinity.find_busy_threads(
            lambda: [self._timer.round() for _ in range(_WATCHED_ROUNDS)]
        )
        memory = peak_memory(self._flush) if self._on_gpu else None
        return WarmedUp(self._call_seconds, memory, outputs_error, cores, can_pin)

    def _save_outputs(self, file: Path) -> str | None:
        """Returns why that failed. If the call itself is at fault, the next call fails too and reports it."""
        try:
            capture(self.workload, self._seed).save(file)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None

    def time_calls(self, command: TimeCalls) -> Timed:
        if self._affinity:
            self._affinity.move(command.cores, command.pinned)
        calls = [self._timer.once()]
        if not command.is_one_call:
            end, calls = clock.seconds() + _RUN_SECONDS, []
            # In pairs, or code that is slow on every other call could be timed on its fast ones alone.
            while not calls or clock.seconds() < end:
                calls += [self._timer.once(), self._timer.once()]
        wall, host = map(statistics.median, zip(*calls, strict=True))
        return Timed(wall, host)

    def time_loop(self, command: TimeLoop) -> Looped:
        if self._affinity:
            self._affinity.move(command.cores, command.pinned)
        seconds = max(command.seconds, min(_LOOP_CALLS * self._call_seconds, _LONG_LOOP_SECONDS))
        rounds = math.ceil(seconds / self._call_seconds / command.round_calls)
        if self._call_seconds < _RUN_SECONDS:
            # The other side has left the caches cold.
            self._timer.once()
        return Looped(self._timer.loop(max(rounds, 2) * command.round_calls))

    def trace_kernels(self, command: TraceKernels) -> Traced:
        gpu_call = GpuCall(self.workload.call, self._prepare, cooldown_after(self._call_seconds))
        gpu_call.block(LONGEST_COOLDOWN_SECONDS)
        torch.cuda.synchronize()
        trace = KernelTracer(gpu_call).measure(self._call_seconds, command.budget_seconds)
        return Traced(trace.busy_samples if isinstance(trace, KernelTrace) else [])
