"""Gathers the evidence for a diagnosis that no profiled call has, since it spans the whole measurement.

set-up and first call:  the allocator keeps each block's stack
after the first call:   the values of the tensors that the benchmark keeps
warm-up:                whether a DataLoader is used
timing:                 garbage collections, and the allocator's counters between the phases
after `loop`:           the wait for a DataLoader, in one more run of calls
after the profile:      the tensors' values again, and `busy` with a cold L2

Nothing here runs within a timed call, but for a callback at each garbage collection.
"""

import contextlib
import dataclasses
import gc
import math
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator

import torch

from syncpoint.measure.profile import kept_tensors
from syncpoint.measure.profile.holdings import AllocationStacks, live_blocks
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.timers.gc_pauses import GcWatch
from syncpoint.measure.timers.gpu_call import GpuCall
from syncpoint.measure.timers.host_clock import HostTimer
from syncpoint.measure.timers.input_wait import LoaderWatch
from syncpoint.measure.timers.kernel_trace import KernelTracer
from syncpoint.measure.timers.l2_flush import L2Flush
from syncpoint.measure.workloads.base import UsersLine, Workload, snippets_line
from syncpoint.measure.workloads.checkout import Checkout
from syncpoint.protocol.memory import AllocatorReading, Holdings
from syncpoint.protocol.observations import KernelTrace, Observations
from syncpoint.protocol.requests import Measure, SuiteFunction
from syncpoint.python_versions import Self

# Workers deliver in bursts, so a mean needs several whole rounds of them.
_LOADER_ROUNDS = 4
# Reading all that an L2 cache holds takes far less, so a longer call cannot owe much to a warm one.
_LONGEST_COLD_CALL_SECONDS = 500e-6
_COLD_CALLS = 9


class BenchmarkWatch:
    """Does nothing on a CPU, or with diagnose off. A part that fails is reported, and costs no timing."""

    def __init__(self, task: Measure, reporter: Reporter, first_call: Callable[..., object]) -> None:
        self._reporter, code = reporter, task.benchmark.code
        self._is_on = task.diagnose and task.benchmark.device == "cuda"
        self._stacks = AllocationStacks(first_call) if self._is_on else None
        self._recording = contextlib.ExitStack()
        # Until the set-up has made the workload.
        self._users_line: UsersLine = (
            Checkout(code.tree).users_line if isinstance(code, SuiteFunction) else snippets_line
        )
        self._workload: Workload | None = None
        self._ours: list[int] = []
        self._batches_per_call = 0.0
        self._readings: list[AllocatorReading] = []
        self._unobserved: dict[str, str] = {}
        # The fork server has frozen its own.
        self._frozen_objects = gc.get_freeze_count() if self._is_on else 0

    def __enter__(self) -> Self:
        if self._stacks and self._stacks.is_supported:
            with self._noting_errors("the lines that allocate memory"):
                self._recording.enter_context(self._stacks.recording())
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._stacks:
            self._stacks.stop_observing()
        if isinstance(error, torch.OutOfMemoryError) and self._stacks and self._stacks.at_last_failure:
            with self._noting_errors("what was held"):
                self._reporter.observe(
                    Observations(held_at_failure=self._describe(self._stacks.at_last_failure))
                )
                if self._readings:
                    # What the failed call itself holds is not growth.
                    traceback.clear_frames(error.__traceback__)
                    self.read_allocator()
        # Still open if the first call failed. After some CUDA errors this fails too, and must not hide them.
        with contextlib.suppress(RuntimeError):
            self._recording.close()

    def follow(self, workload: Workload, timer: HostTimer, flush: L2Flush | None) -> None:
        self._workload, self._users_line, self._timer = workload, workload.users_line, timer
        self._loaders = LoaderWatch(workload)
        self._ours += [flush.address] if flush else []

    @contextlib.contextmanager
    def warming_up(self) -> Iterator[None]:
        self._recording.close()
        if not (self._is_on and self._workload):
            yield
            return
        with self._noting_errors("the tensors' values"):
            self._reporter.observe(Observations(kept_at_first=kept_tensors.describe(self._workload, "cuda")))
        self.read_allocator()
        with self._loaders.installed():
            yield
        self._batches_per_call = self._loaders.batches / self._timer.calls

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        if not self._is_on:
            yield
            return
        self.read_allocator()
        calls = self._timer.calls
        with GcWatch() as collections:
            yield
        self.read_allocator()
        pauses = collections.pauses(self._timer.calls - calls, self._frozen_objects)
        self._reporter.observe(Observations(gc=pauses, detects_anomalies=torch.is_anomaly_enabled()))

    def read_allocator(self) -> None:
        if self._is_on:
            stats = torch.cuda.memory_stats_as_nested_dict()
            allocated, retries = stats["allocated_bytes"]["all"]["current"], stats["num_alloc_retries"]
            self._readings.append(AllocatorReading(self._timer.calls, allocated, retries))
            self._reporter.observe(Observations(allocator=self._readings))

    def input_wait_calls(self, fewest: int, most: int) -> int:
        """Returns 0 if the call uses no DataLoader."""
        if not (loader := self._loaders.loader):
            return 0
        needed = math.ceil(_LOADER_ROUNDS * max(loader.workers, 1) / self._batches_per_call)
        return max(fewest, min(needed, most))

    def time_input_wait(self, calls: int) -> None:
        """Must follow other calls at once: in any pause the workers catch up, which hides that they lag."""
        with self._loaders.installed():
            seconds = self._timer.loop(calls)
        self._reporter.observe(Observations(input_wait=self._loaders.per_call(calls, seconds)))

    def holdings(self, gpu_call: GpuCall) -> Holdings | None:
        self._ours.append(gpu_call.reference.address)
        with self._noting_errors("what holds the memory"):
            return self._describe(live_blocks()) if self._stacks and self._stacks.is_supported else None
        return None

    def finish(self, gpu_call: GpuCall, trace: KernelTrace) -> None:
        assert self._workload
        with self._noting_errors("the tensors' values"):
            self._reporter.observe(Observations(kept_at_last=kept_tensors.describe(self._workload, "cuda")))
        busy = statistics.median(call.busy for call in trace.calls)
        if not gpu_call.flush and 0 < busy < _LONGEST_COLD_CALL_SECONDS:
            with self._noting_errors("the time with a cold L2"):
                cold = KernelTracer(dataclasses.replace(gpu_call, flush=L2Flush())).trace(_COLD_CALLS)
                self._reporter.observe(Observations(cold_busy=[call.busy for call in cold]))

    def _describe(self, blocks: list[object]) -> Holdings:
        assert self._stacks
        variables = self._workload.variables if self._workload else vars(sys.modules["__main__"])
        return self._stacks.describe(blocks, variables, self._users_line, self._ours)

    @contextlib.contextmanager
    def _noting_errors(self, part: str) -> Iterator[None]:
        """These rest on private parts of torch, and on whatever objects the benchmark has made."""
        try:
            yield
        except Exception as error:
            self._unobserved[part] = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            self._reporter.observe(Observations(unobserved=self._unobserved))
