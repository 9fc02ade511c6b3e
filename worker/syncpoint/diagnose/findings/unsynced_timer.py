"""Reports the user's own timers where they time something other than the work between their readings."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import frames, timer_pairs
from syncpoint.diagnose.findings import Context, located
from syncpoint.protocol.script import ScriptRun
from syncpoint.protocol.trace import NANOSECOND, GpuOp, Line, LineEvent, StackFrame, total_nanoseconds
from syncpoint.report.units import lines_label, seconds

_FIX = "Call torch.cuda.synchronize() before both readings, or record CUDA events and read them afterwards."
_RISK = "A synchronize is itself a stall, so keep it out of code that runs in production."
_READS_A_CLOCK = re.compile(r"\b(time|perf_counter|monotonic|(default_)?timer|(utc)?now)(_ns)?\(\)")
# Recording an event at each line leaves the GPU some microseconds behind.
_SMALLEST_ERROR, _SMALLEST_ERROR_SECONDS = 0.1, 100e-6


def detect(context: Context) -> list[Finding]:
    """Treats work as pending from its launch until the next stall, however soon it happened to finish."""
    if not (analysis := context.analysis):
        return _in_whole_script(context.observed.script) if context.observed.script else []
    profiled = analysis.profile.detailed[0]
    work = sorted(profiled.work, key=lambda op: op.call.start)
    launched = [op.call.start for op in work]
    # Behind a blocking kernel the queue may fill, which says nothing about the code.
    drains = [0, *(stall.end for stall in analysis.stalls.of[profiled] if stall.cause != "queue_full")]

    def pending(moment: int, since: int = 0) -> list[GpuOp]:
        drained = drains[max(0, bisect_left(drains, moment) - 1)]
        return work[bisect_left(launched, max(drained, since)) : bisect_left(launched, moment)]

    found: dict[Line | None, Finding] = {}
    for start, stop in timer_pairs.pairs(profiled.clock_readings, analysis.profile.source_lines):
        if not (start.frame and stop.frame) or stop.frame.statement in found:
            continue
        has_waited = bisect_left(drains, start.time) < bisect_left(drains, stop.time)
        if missed := pending(stop.time, since=start.time):
            fault = (
                f"stops before the GPU has done {_describe(missed)}. It shows the time to launch that work"
            )
        elif has_waited and (earlier := pending(start.time)):
            fault = (
                f"starts before the GPU has done {_describe(earlier)}, and then waits. It counts "
                "that work too"
            )
        else:
            continue
        found[stop.frame.statement] = _finding(start.frame, stop.frame, fault)
    return list(found.values())


def _in_whole_script(run: ScriptRun) -> list[Finding]:
    """A script with no loop has no profile. CUDA events show how far the GPU was behind at each line."""
    behind, moment, readings, lags = 0.0, 0.0, list[LineEvent](), dict[int, float]()
    for visit in run.visits:
        if visit.gpu is None:
            return []
        behind = 0.0 if visit.was_idle else behind
        if visit.frame and _READS_A_CLOCK.search(visit.frame.code):
            readings.append(LineEvent(round(moment / NANOSECOND), visit.frame))
            lags[readings[-1].time] = behind
        behind, moment = max(0.0, behind + visit.gpu - visit.host), moment + visit.host
    found: dict[Line | None, Finding] = {}
    for start, stop in timer_pairs.pairs(
        readings, {file: text.split("\n") for file, text in run.sources.items()}
    ):
        shown, error = (stop.time - start.time) * NANOSECOND, lags[stop.time] - lags[start.time]
        if start.frame and stop.frame and abs(error) > max(_SMALLEST_ERROR_SECONDS, _SMALLEST_ERROR * shown):
            fault = (
                f"stops {seconds(lags[stop.time])} before the GPU has done its work"
                if error > 0
                else f"starts while the GPU has {seconds(lags[start.time])} of earlier work to do"
            )
            found.setdefault(stop.frame.statement, _finding(start.frame, stop.frame, fault))
    return list(found.values())


def _finding(start: StackFrame, stop: StackFrame, fault: str) -> Finding:
    return Finding(
        kind="unsynced_timer",
        message=f"The timer read on {lines_label([start.statement, stop.statement])} {fault}.",
        **located(stop.statement),
        stack=frames.shown_stack(stop),
        fix=_FIX,
        risk=_RISK,
    )


def _describe(work: Sequence[GpuOp]) -> str:
    time = seconds(total_nanoseconds(work) * NANOSECOND)
    return f"the {time} of work from {lines_label([op.call.statement for op in work])}"
