"""Times `busy` by tracing calls with CUPTI, through torch's profiler. `trace_reading` describes a session."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch._C._autograd import DeviceType

# torch.profiler wraps this one, and imports the compiler on first use, which takes seconds.
from torch.autograd.profiler import profile

from syncpoint.measure.timers import clock, profiler_log, stopping
from syncpoint.measure.timers.blocking_kernel import launch_marker
from syncpoint.measure.timers.gpu_call import GpuCall
from syncpoint.measure.timers.plans import Plan, is_to_be_repeated, perform
from syncpoint.measure.timers.trace_reading import (
    REFERENCE_KERNELS,
    IncompleteTraceError,
    Record,
    read_session,
)
from syncpoint.protocol.observations import KernelTrace, ProfilerFailure, TracedCall

T = TypeVar("T")

_PRECISION = 0.002
_SESSION_SECONDS = 0.05
_MOST_SESSION_CALLS = 100
_TRIES = 3
# torch reuses a few streams for each priority. Benchmarks rarely ask for the highest.
_MARKER_PRIORITY = -100
_BLOCKING_PROBE_SECONDS = 0.002
_ALLOCATOR_EVENTS = ("[memory]", "[OutOfMemory]")


@dataclass
class Profiled:
    """Is filled when its session ends."""

    records: list[Record] = field(default_factory=list)
    # The profiler's own object, which also has the operators' arguments and the allocations.
    results: Any = None


@contextlib.contextmanager
def profiled(with_operators: bool) -> Iterator[Profiled]:
    """Runs a profiler session."""
    session = profile(
        use_device="cuda",
        use_cpu=with_operators,
        use_kineto=True,
        record_shapes=with_operators,
        profile_memory=with_operators,
    )
    found = Profiled()
    try:
        with profiler_log.captured():
            session.__enter__()
    except (RuntimeError, AssertionError) as error:
        raise IncompleteTraceError(f"the profiler did not start: {error}") from error
    try:
        with profiler_log.captured() if with_operators else contextlib.nullcontext():
            yield found
    finally:
        with profiler_log.captured():
            session.__exit__(None, None, None)
    found.results = session.kineto_results
    found.records = read_records(found.results, with_operators)


def read_records(results: Any, with_operators: bool) -> list[Record]:
    records = []
    for event in results.events():
        name, on_device, start = event.name(), event.device_type() == DeviceType.CUDA, event.start_ns()
        # A named range is copied onto the device's timeline, where it would count as a kernel.
        if not ((on_device and event.is_user_annotation()) or name in _ALLOCATOR_EVENTS):
            links = (event.linked_correlation_id(), event.sequence_nr()) if with_operators else (0, -1)
            end, lane = start + event.duration_ns(), event.device_resource_id()
            records.append(Record(event.correlation_id(), name, on_device, start, end, lane, *links))
    return records


def retried(session: Callable[[], T]) -> T:
    """Repeats a profiler session that lost records, as CUPTI sometimes does."""
    for _ in range(_TRIES - 1):
        with contextlib.suppress(IncompleteTraceError):
            return session()
    return session()


class KernelTracer:
    def __init__(self, gpu: GpuCall) -> None:
        self._gpu = gpu
        self._markers = torch.cuda.Stream(priority=_MARKER_PRIORITY)
        self._calls: list[TracedCall] = []
        self._references: list[float] = []
        # Whether each call of the last session counts.
        self._counted: list[bool] = []

    def measure(self, call_seconds: float, budget_seconds: float) -> KernelTrace | ProfilerFailure:
        calls = round(_SESSION_SECONDS / (call_seconds + self._gpu.cooldown_seconds))
        calls = min(max(calls, 1), _MOST_SESSION_CALLS)
        try:
            _, stop = stopping.sample(lambda: self._session(calls), budget_seconds, _PRECISION)
        except IncompleteTraceError as error:
            return ProfilerFailure(str(error), profiler_log.warnings)
        return KernelTrace(self._calls, stop, self._references, self._launches_block())

    def record(self, calls: int) -> list[Record]:
        return perform(self._recorded(calls), self._gpu.call)

    def trace(self, calls: int) -> list[TracedCall]:
        traced, reference = retried(lambda: read_session(self.record(calls), calls))
        traced = list(itertools.compress(traced, self._counted))
        self._calls += traced
        self._references.append(reference)
        return traced

    def _session(self, calls: int) -> list[float]:
        # The stopping rule takes positive figures, and a call may launch nothing.
        return [max(call.busy, 1e-9) for call in self.trace(calls)]

    def _recorded(self, calls: int) -> Plan[list[Record]]:
        with profiled(with_operators=False) as session:
            yield from self._run(calls)
        return session.records

    def _run(self, calls: int) -> Plan[None]:
        self._counted = []
        with torch.cuda.stream(self._markers):
            for _ in range(REFERENCE_KERNELS):
                launch_marker()
                self._gpu.reference()
        torch.cuda.synchronize()
        for _ in range(calls):
            with torch.cuda.stream(self._markers):
                launch_marker()
                if self._gpu.flush:
                    self._gpu.flush()
                self._gpu.block(self._gpu.cooldown_seconds)
            # The call starts on an idle GPU. Behind a blocking kernel, the launch queue could fill
            # and streams could overlap in ways that the code alone would not cause.
            torch.cuda.synchronize()
            yield
            torch.cuda.synchronize()
            self._counted.append(not is_to_be_repeated(self._gpu.call))
        with torch.cuda.stream(self._markers):
            launch_marker()

    def _launches_block(self) -> bool:
        """Tests whether a launch waits for its kernel, as it does under CUDA_LAUNCH_BLOCKING."""
        for _ in range(_TRIES):
            started = clock.seconds()
            self._gpu.block(_BLOCKING_PROBE_SECONDS)
            returned_early = clock.seconds() - started < _BLOCKING_PROBE_SECONDS / 2
            torch.cuda.synchronize()
            if returned_early:
                return False
        return True
