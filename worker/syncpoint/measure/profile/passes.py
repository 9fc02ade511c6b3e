"""Makes the further calls that a diagnosis needs, in up to four passes under the profiler.

isolated: each call starts on an idle GPU, and only the user's lines are traced. It gives all reported times.
looped:   calls run back to back, to show how long the GPU is idle after a stall.
detailed: every line of every library is traced, with operators, their arguments, and allocations. Blocking
          kernels show what waits for the GPU.
delayed:  other streams are delayed, to show whether the call waits for them.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter_ns
from typing import Literal

import torch

from syncpoint.measure.compiler_guard import hide_from_compiler
from syncpoint.measure.profile.attribution import ANCHORS, FrameTable, HostLog, Session
from syncpoint.measure.profile.gpu_blocker import GpuBlocker, SideStreamBlocker
from syncpoint.measure.profile.library_lines import LibraryLineTracer
from syncpoint.measure.profile.lines import LineTracer
from syncpoint.measure.profile.module_names import name_modules
from syncpoint.measure.profile.operators import WHOLE_CALL, OperatorDetails
from syncpoint.measure.timers import clock
from syncpoint.measure.timers.blocking_kernel import launch_marker
from syncpoint.measure.timers.gpu_call import GpuCall
from syncpoint.measure.timers.kernel_trace import Profiled, profiled, retried
from syncpoint.measure.timers.plans import PausedCall, Plan, is_to_be_repeated, perform
from syncpoint.measure.timers.trace_reading import IncompleteTraceError
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.memory import Holdings
from syncpoint.protocol.observations import KernelTrace, ProfilerFailure
from syncpoint.protocol.trace import LAUNCH_QUEUE_DEPTH, SYNCHRONIZE, Profile, ProfiledCall

_PASS_SECONDS = 0.05
_RARE_STALL_PASS_SECONDS = 0.7
_MOST_CALLS = 20
_MOST_RARE_STALL_CALLS = 200
# The profiler's records take about 50 µs each to read, and a launch has two.
_MOST_PASS_LAUNCHES = 10_000
_MOST_LINE_EVENTS = 200_000
_FEWEST_CALLS = 3
_MOST_RESTARTS = 2
_LONG_CALL_SECONDS = 0.5
# Two lengths: what waits for the GPU takes longer under the second, and what is merely slow does not.
_BLOCK_SECONDS = (0.0015, 0.005)
# Each stall waits out a whole block, so blocks are shortened for a call with more stalls than this.
_STALLS_AT_FULL_BLOCK = 100
_SHORTEST_BLOCK_SHARE = 0.3
# Tracing every line slows a call down by about this factor.
_DETAILED_SLOWDOWN = 10
_LONGEST_BLOCKING_SECONDS = 3.0


_Passes = list[list[HostLog]]


class _TooManyLinesError(Exception):
    """Unlike a lost record, this would only happen again in another session."""


@dataclass(frozen=True)
class TimingHints:
    """What the timing has shown. It decides which passes run, their calls, and whether the GPU is blocked."""

    call_seconds: float
    trace: KernelTrace
    stayed_blocked: bool
    # Whether a few of the many timed calls returned only when their work was done, as after a stall.
    sometimes_late: bool


class Profiler:
    def __init__(
        self, workload: Workload, gpu: GpuCall, hints: TimingHints, holdings: Callable[[], Holdings | None]
    ) -> None:
        self._workload, self._gpu, self._hints, self._holdings = workload, gpu, hints, holdings
        self._frames = FrameTable(workload)
        self._modules: dict[int, torch.nn.Module] = {}
        self._limits: set[Literal["blocking", "lines", "operators"]] = set()
        suspects = [call.blocking_calls + call.slow_uploads for call in hints.trace.calls]
        launches = max(call.launches for call in hints.trace.calls)
        self._most_suspects = max(suspects)
        stalls_vary = min(suspects) < max(suspects) or hints.sometimes_late
        # A blocking kernel that lasted through the timed calls has proved that nothing waits.
        self._may_stall = self._most_suspects > 0 or not hints.stayed_blocked
        # No blocking kernel outlasts a call that overfills the queue, so that is no sign of a stall.
        is_unexplained = not hints.stayed_blocked and launches < LAUNCH_QUEUE_DEPTH
        self._stalls_likely = self._most_suspects > 0 or stalls_vary or is_unexplained
        self._calls = self._calls_per_pass(max(1, launches), stalls_vary)

    def profile(self) -> Profile | ProfilerFailure:
        hide_from_compiler(LineTracer, LibraryLineTracer)
        try:
            isolated, looped = self._session(self._isolated_and_looped, with_line_events=True)
            has_rare_stall = len(set(map(_count_synchronizes, isolated))) > 1
            [detailed] = self._session(lambda: self._detailed(has_rare_stall), with_operators=True)
            uses_other_streams = any(map(_uses_other_streams, isolated))
            [delayed] = self._session(self._delayed) if uses_other_streams else [[]]
        except (IncompleteTraceError, _TooManyLinesError) as error:
            return ProfilerFailure(str(error))
        called = [self._modules[key] for key in self._frames.module_frames]
        named = name_modules(called, self._workload.variables)
        for module, frames in zip(named, self._frames.module_frames.values(), strict=True):
            for frame in frames:
                frame.module = module
        sources, limits = self._workload.sources, sorted(self._limits)
        return Profile(self._frames.frames, sources, isolated, looped, detailed, delayed, limits)

    def _calls_per_pass(self, launches: int, stalls_vary: bool) -> int:
        if self._hints.call_seconds > _LONG_CALL_SECONDS or launches * _FEWEST_CALLS > _MOST_PASS_LAUNCHES:
            return 1
        seconds, most = _PASS_SECONDS, _MOST_CALLS
        if stalls_vary:
            seconds, most = _RARE_STALL_PASS_SECONDS, _MOST_RARE_STALL_CALLS
        affordable = seconds / (self._hints.call_seconds + self._gpu.cooldown_seconds)
        return max(_FEWEST_CALLS, min(most, int(affordable), _MOST_PASS_LAUNCHES // launches))

    def _session(
        self,
        run_passes: Callable[[], Plan[_Passes]],
        with_operators: bool = False,
        with_line_events: bool = False,
    ) -> list[list[ProfiledCall]]:
        """Runs one or more passes in a profiler session, and returns the calls of each."""

        def recorded() -> Plan[tuple[Profiled, list[tuple[int, int]], _Passes]]:
            with profiled(with_operators) as found:
                anchors = _anchors()
                passes = yield from run_passes()
                anchors += _anchors()
            return found, anchors, passes

        def attempt() -> list[list[ProfiledCall]]:
            found, anchors, passes = perform(recorded(), self._workload.call)
            session = Session(found.records, anchors, self._frames)

            def join(details: OperatorDetails | None) -> list[list[ProfiledCall]]:
                return [
                    [
                        session.join(
                            log, logs[0].start, with_line_events, details if log is logs[0] else None
                        )
                        for log in logs
                    ]
                    for logs in passes
                ]

            if with_operators:
                # They rest on private parts of torch. Stalls and times by line can do without them.
                with contextlib.suppress(AttributeError, TypeError, ValueError, RuntimeError):
                    return join(OperatorDetails(found.results))
                self._limits.add("operators")
                passes[0][0].held = None
            return join(None)

        return retried(attempt)

    def _isolated_and_looped(self) -> Plan[_Passes]:
        tracer = LineTracer(self._workload.is_users, _MOST_LINE_EVENTS)
        isolated, looped = list[HostLog](), list[HostLog]()
        with tracer.installed():
            while (
                len(isolated) < self._calls and sum(len(log.events) for log in isolated) < _MOST_LINE_EVENTS
            ):
                self._cool_down()
                log = yield from self._call(tracer, with_marker=True)
                isolated += [] if is_to_be_repeated(self._workload.call) else [log]
            if self._stalls_likely:
                self._cool_down()
                looped = yield from self._looped(tracer, len(isolated) + 1)
        if tracer.gave_up:
            raise _TooManyLinesError(f"a call passes through more than {_MOST_LINE_EVENTS:,} of your lines")
        return [isolated, looped]

    def _looped(self, tracer: LineTracer, calls: int) -> Plan[list[HostLog]]:
        """Returns calls that follow one another. Of a script's steps, those before an evaluation will do."""
        logs, restarts = list[HostLog](), 0
        while len(logs) < calls:
            log = yield from self._call(tracer, with_marker=False)
            if not is_to_be_repeated(self._workload.call) or restarts == _MOST_RESTARTS:
                logs.append(log)
            elif len(logs) > 1:
                break
            else:
                logs, restarts = [], restarts + 1
        return logs

    def _detailed(self, has_rare_stall: bool) -> Plan[_Passes]:
        blocks = [0.0]
        if self._may_stall and not self._hints.trace.launches_block:
            share = max(_SHORTEST_BLOCK_SHARE, min(1, _STALLS_AT_FULL_BLOCK / max(self._most_suspects, 1)))
            blocks = [seconds * share for seconds in _BLOCK_SECONDS]
        longest = _LONGEST_BLOCKING_SECONDS + _DETAILED_SLOWDOWN * self._hints.call_seconds
        logs = list[HostLog]()
        while len(logs) < len(blocks):
            held = None if logs else self._holdings()
            log = yield from self._call_in_detail(GpuBlocker(self._gpu.block, blocks[len(logs)], longest))
            log.held = held
            logs += [] if is_to_be_repeated(self._workload.call) else [log]
        until = clock.seconds() + _RARE_STALL_PASS_SECONDS
        while has_rare_stall and len(logs) < self._calls and clock.seconds() < until:
            logs.append((yield from self._call_in_detail(GpuBlocker(self._gpu.block))))
        return [logs]

    def _delayed(self) -> Plan[_Passes]:
        delay = _BLOCK_SECONDS[-1] + _DETAILED_SLOWDOWN * min(self._hints.call_seconds, _LONG_CALL_SECONDS)
        return [[(yield from self._call_in_detail(SideStreamBlocker(self._gpu.block, delay)))]]

    def _call_in_detail(self, blocker: GpuBlocker) -> Plan[HostLog]:
        tracer = LibraryLineTracer(self._workload.is_users, blocker, self._modules)
        self._cool_down()
        with torch.autograd.profiler.record_function(WHOLE_CALL), tracer.installed():
            log = yield from self._call(tracer, with_marker=True)
        log.block_nanoseconds, log.block_launches = blocker.block_nanoseconds, blocker.launches
        log.clock_readings = tracer.clock_readings
        if tracer.gave_up:
            log.events.append((tracer.gave_up, None))
            self._limits.add("lines")
        if blocker.gave_up or (blocker.block_nanoseconds and not blocker.launches):
            self._limits.add("blocking")
        return log

    def _cool_down(self) -> None:
        torch.cuda.synchronize()
        if self._gpu.flush:
            self._gpu.flush()
        self._gpu.block(self._gpu.cooldown_seconds)
        torch.cuda.synchronize()
        # After a long wait the host's first launch is slow, which must not count against the first line.
        self._gpu.reference()
        torch.cuda.synchronize()

    def _call(self, tracer: LineTracer, with_marker: bool) -> Plan[HostLog]:
        paused = self._workload.call if isinstance(self._workload.call, PausedCall) else None
        frames = paused.frames() if paused else None
        start = perf_counter_ns()
        if frames:
            tracer.resume(frames)
        yield
        if frames:
            tracer.pause()
        end = perf_counter_ns()
        marker = _timed_marker() if with_marker else None
        return HostLog(
            start, end, tracer.take_events(), marker, phases=paused.take_phases() if paused else []
        )


def _count_synchronizes(profiled_call: ProfiledCall) -> int:
    return sum(bool(SYNCHRONIZE.match(call.name)) for call in profiled_call.api_calls)


def _uses_other_streams(profiled_call: ProfiledCall) -> bool:
    marker = profiled_call.end_marker
    return marker is not None and any(op.stream != marker.stream for op in profiled_call.work)


def _timed_marker() -> tuple[int, int]:
    before = perf_counter_ns()
    launch_marker()
    return before, perf_counter_ns()


def _anchors() -> list[tuple[int, int]]:
    torch.cuda.synchronize()
    return [_timed_marker() for _ in range(ANCHORS)]
