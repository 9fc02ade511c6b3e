"""Splits the host's time by what it does, and charges the GPU's idle time to that."""

import itertools
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from syncpoint.contract.diagnosis import IdleTime
from syncpoint.diagnose.stalls.cost import CallTimes, StallSite
from syncpoint.diagnose.stalls.detect import Stall
from syncpoint.protocol.observations import InputWait
from syncpoint.protocol.trace import NANOSECOND, HostOperator, Line, ProfiledCall, StackFrame

# A launch takes the host 5 to 50 µs with the Python around it. Far more is work of another kind.
_LONGEST_LAUNCH_NANOSECONDS = 200_000
# Under the profiler even a view can take nearly this long.
_SHORTEST_CPU_OPERATOR_NANOSECONDS = 100_000
# The host's speed varies by this much between the timing of single calls and that of a loop.
_HOST_VARIATION = 1.2


class HostTime:
    """All figures are seconds for one timed call."""

    def __init__(
        self,
        typical: ProfiledCall,
        stalls: Sequence[Stall],
        detailed: ProfiledCall,
        sites: Sequence[StallSite],
        times: CallTimes,
        input_wait: InputWait | None,
    ) -> None:
        waiting = sum(stall.end - stall.start for stall in stalls)
        # The host's time, less its waits for the GPU.
        self.working = max(0.0, times.host - sum(site.wait for site in sites))
        scale = min(NANOSECOND, self.working / max(1, typical.end - typical.start - waiting))
        between = {line: time * scale for line, time in _between_launches(typical, stalls).items()}
        self.launching = max(0.0, self.working - sum(between.values()))

        self.input, self.input_line = 0.0, None
        if input_wait:
            # It is a mean, where the others are of a typical call, which may not have waited at all.
            self.input = input_wait.seconds / input_wait.loop * times.period
            self.input_line = Line.of(*input_wait.line) if input_wait.line else None
            if self.input_line in between:
                between[self.input_line] = max(0.0, between[self.input_line] - self.input)

        # A typical call includes the wait for data, unless only a few calls have one.
        self.occupied = self.working + (self.input if self.working < self.input / 2 else 0)

        self.cpu_operators = _cpu_operators(detailed)
        self.cpu_tensors, self.python = dict[Line, float](), dict[Line, float]()
        for line, time in between.items():
            on_cpu = sum(one.operator.end - one.operator.start for one in self.cpu_operators.get(line, ()))
            self.cpu_tensors[line] = min(time, on_cpu * NANOSECOND)
            self.python[line] = time - self.cpu_tensors[line]
        # A host that never waits holds up only a GPU that is quicker. A loop's other excess is throttling.
        paced = times.period if sites else min(times.period, self.occupied * _HOST_VARIATION)
        self.gpu_idle = max(0.0, paced - times.on_gpu)
        self.idle = self._idle(sum(site.idle for site in sites))

    def _idle(self, after_stalls: float) -> IdleTime:
        """The GPU's queue runs dry during a long stretch with no launch, so those are charged first."""
        left = self.gpu_idle
        causes = {
            "input": self.input,
            "cpu_tensors": sum(self.cpu_tensors.values()),
            "python": sum(self.python.values()),
            "stalls": after_stalls,
            "launching": self.launching,
        }
        charged = {}
        for cause, seconds in causes.items():
            charged[cause] = min(seconds, left)
            left -= charged[cause]
        return IdleTime(**charged)


def _between_launches(profiled: ProfiledCall, stalls: Sequence[Stall]) -> dict[Line, float]:
    """Returns the nanoseconds, by line, of the long stretches in which the host makes no CUDA call."""
    busy = sorted(
        [(one.start, one.end) for one in profiled.api_calls] + [(one.start, one.end) for one in stalls]
    )
    starts = [span.start for span in profiled.spans]
    found, reached = defaultdict[Line, float](float), profiled.start
    for start, end in [*busy, (profiled.end, profiled.end)]:
        if (gap := start - reached) > _LONGEST_LAUNCH_NANOSECONDS:
            first = max(0, bisect_right(starts, reached) - 1)
            for span in itertools.islice(profiled.spans, first, bisect_right(starts, start)):
                if line := span.frame and span.frame.statement:
                    overlap = max(0, min(span.end, start) - max(span.start, reached))
                    found[line] += overlap * (1 - _LONGEST_LAUNCH_NANOSECONDS / gap)
        reached = max(reached, end)
    return found


def _cpu_operators(detailed: ProfiledCall) -> dict[Line, list[HostOperator]]:
    found = defaultdict[Line, list[HostOperator]](list)
    for one in detailed.host_operators:
        operator = one.operator
        is_long = operator.end - operator.start > _SHORTEST_CPU_OPERATOR_NANOSECONDS
        is_on_cpu = "empty" not in operator.name and not any(tensor.on_gpu for tensor in operator.tensors)
        if is_long and is_on_cpu and one.frame and one.frame.statement and not _is_loading(one.frame):
            found[one.frame.statement].append(one)
    return found


def _is_loading(frame: StackFrame) -> bool:
    return any(one.file.startswith("torch/utils/data/") for one in frame.stack)
