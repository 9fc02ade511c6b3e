"""What a stall costs: not its wait, which is other lines' work, but the GPU's idle time that follows."""

import itertools
from bisect import bisect_right
from collections.abc import Mapping, Sequence

from syncpoint.diagnose.observation import Work
from syncpoint.diagnose.waits import Wait

Span = tuple[int, int]


def starved(work: Sequence[Work], since: int) -> list[Span]:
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


def idle_caused(waits: Mapping[Wait, Span], gaps: Sequence[Span]) -> dict[Wait, int]:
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
    for (wait, (start, end)), following in itertools.zip_longest(waits.items(), list(waits.values())[1:]):
        lead += end - start
        idle = (idle_before(following[0]) if following else totals[-1]) - idle_before(start)
        caused[wait] = min(lead, idle)
        lead -= caused[wait]
    return caused
