"""The user's own timers, where they time something other than the work between their readings."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

from syncpoint.contract.diagnosis import Finding, Line
from syncpoint.diagnose import frames, timer_pairs
from syncpoint.diagnose.observation import NANOSECOND, Run, Work, duration, located
from syncpoint.diagnose.waits import Wait
from syncpoint.report.units import lines_label, seconds

_FIX = "Call torch.cuda.synchronize() before both readings, or record CUDA events and read them afterwards."
_RISK = "A synchronize is itself a stall, so keep it out of code that runs in production."


def findings(run: Run, waits: Sequence[Wait], sources: Mapping[str, list[str]]) -> list[Finding]:
    """Goes by order and not by luck: work is pending from its launch until the next stall."""
    work = sorted(run.work, key=lambda op: op.call.start)
    launched = [op.call.start for op in work]
    # Under a hold the queue may fill, which says nothing about the code.
    drains = [0, *(wait.end for wait in waits if wait.cause != "queue_full")]

    def pending(moment: int, since: int = 0) -> list[Work]:
        drained = drains[max(0, bisect_left(drains, moment) - 1)]
        return work[bisect_left(launched, max(drained, since)) : bisect_left(launched, moment)]

    found: dict[Line | None, Finding] = {}
    for start, stop in timer_pairs.pairs(run.clock_readings, sources):
        if not (start.place and stop.place) or stop.place.statement in found:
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
        found[stop.place.statement] = Finding(
            kind="unsynced_timer",
            message=f"The timer read on {lines_label([start.place.statement, stop.place.statement])} "
            f"{fault}.",
            **located(stop.place.statement),
            stack=frames.shown_stack(stop.place),
            fix=_FIX,
            risk=_RISK,
        )
    return list(found.values())


def _describe(work: Sequence[Work]) -> str:
    time = seconds(duration(work) * NANOSECOND)
    return f"the {time} of work from {lines_label([op.call.statement for op in work])}"
