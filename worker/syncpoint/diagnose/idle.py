"""What a stall costs: not its wait, which is other lines' work, but the GPU's idle time that follows."""

import itertools
from bisect import bisect_right
from collections.abc import Collection, Sequence

from syncpoint.diagnose.observation import Work
from syncpoint.diagnose.waits import Wait

# From the GPU's last work to the host's going on.
_WAKING_NANOSECONDS = 5_000


def starved(work: Sequence[Work], since: int) -> list[tuple[int, int]]:
    """When the GPU had nothing to run. The short gaps between queued operations are its own."""
    gaps, reached = [], since
    for op in sorted(work, key=lambda op: op.start):
        if (
            op.start > reached
            and op.call.end > reached
            and (op.call.start > reached or op is op.call.work[0])
        ):
            gaps.append((reached, op.start))
        reached = max(reached, op.end)
    return gaps


def idle_caused(waits: Sequence[Wait], gaps: Sequence[tuple[int, int]]) -> dict[Wait, int]:
    """Each stall is charged the idle time until the next, as far as the host could have prevented it.

    Without the stalls the host would be ahead by the sum of their waits, and no further. So a stall
    in code that cannot keep the GPU fed anyway costs only its own short wait.
    """
    starts = [start for start, _ in gaps]
    totals = [0, *itertools.accumulate(end - start for start, end in gaps)]

    def idle_before(moment: int) -> int:
        index = bisect_right(starts, moment)
        return totals[index] - (max(0, gaps[index - 1][1] - moment) if index else 0)

    caused, lead = {}, 0
    for wait, following in itertools.zip_longest(waits, waits[1:]):
        lead += wait.end - wait.start
        idle = (idle_before(following.start) if following else totals[-1]) - idle_before(wait.start)
        caused[wait] = min(lead, idle)
        lead -= caused[wait]
    return caused


class Replay:
    """Plays runs again with some of their stalls left out, on a GPU with one queue."""

    def __init__(self, work: Sequence[Work], waits: Sequence[Wait], end: int) -> None:
        steps: list[tuple[int, int, Wait | None]] = [(wait.start, wait.end, wait) for wait in waits]
        reached = 0
        for op in sorted(work, key=lambda op: op.start):
            steps.append((op.call.start, max(0, op.end - max(op.start, reached)), None))
            reached = max(reached, op.end)
        self._steps, self._end = sorted(steps, key=lambda step: (step[0], step[2] is not None)), end

    def nanoseconds(self, kept: Collection[Wait]) -> int:
        shift = gpu_free = 0
        for moment, amount, wait in self._steps:
            now = moment + shift
            if wait is None:
                gpu_free = max(gpu_free, now) + amount
            else:
                shift = (max(now, gpu_free) + _WAKING_NANOSECONDS if wait in kept else now) - wait.end
        return max(gpu_free, self._end + shift)
