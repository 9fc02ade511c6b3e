"""What waited for the GPU while it was kept busy. This needs no list of operations.

Something that is only slow also outlasts a hold. But it ends at any moment, not just after the GPU
does, and it takes no longer under a longer hold.
"""

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from syncpoint.diagnose.observation import CLOCK_TOLERANCE, Call, Place, Run

# What has waited may then need a little time of its own: this share of the wait, or this long.
_PROMPT_SHARE = 0.25
_PROMPT_NANOSECONDS = 500_000


class _Outlasted(NamedTuple):
    """Nanoseconds until the GPU had finished all that was queued, and from then on."""

    waited: int
    after: int


class Unseen(NamedTuple):
    """A wait that no single call of CUDA's shows."""

    place: Place
    times: int


class Held:
    def __init__(self, closely: Sequence[Run]) -> None:
        self._runs = [run for run in closely if run.hold]
        # None for a call that returned while the GPU was still held. Absent if it met no hold.
        self._calls: dict[Call, _Outlasted | None] = {}
        # It is not, if a hold lasted through the timed calls.
        self.was_needed = bool(self._runs)
        pauses = [self._judge(run) for run in self._runs]
        self.in_driver = self._waits_in_driver(*pauses) if pauses else []
        self.polling = self._polling() if pauses else []

    def waited(self, twins: Sequence[Call]) -> bool | None:
        """Whether a call outlasted every hold that it met. None if it met none."""
        verdicts = [self._calls[twin] is not None for twin in twins if twin in self._calls]
        return all(verdicts) if verdicts else None

    def surely_waited(self, twins: Sequence[Call]) -> bool:
        verdicts = [verdict for twin in twins if (verdict := self._calls.get(twin))]
        return len(verdicts) == 2 and self._follows_the_hold(*verdicts)

    def _follows_the_hold(self, short: _Outlasted, long: _Outlasted) -> bool:
        return long.waited - short.waited > self._added_hold / 2 and all(
            one.after < max(_PROMPT_NANOSECONDS, one.waited * _PROMPT_SHARE) for one in (short, long)
        )

    @property
    def _added_hold(self) -> int:
        return self._runs[1].hold - self._runs[0].hold

    def _judge(self, run: Run) -> dict[Place, list[_Outlasted]]:
        """Judges the run's calls. Returns the lines that outlasted a hold though none of their calls did."""
        queued = sorted(
            [(work.call.start, work.end) for work in run.work]
            + [(hold.launched, hold.end) for hold in run.holds]
        )
        drained = list(itertools.accumulate((end for _, end in queued), max))
        by_stream = defaultdict(list)
        for hold in run.holds:
            by_stream[hold.stream].append(hold)

        def held_until(moment: int) -> list[int]:
            latest = [
                holds[index - 1] for holds in by_stream.values() if (index := bisect_left(holds, (moment,)))
            ]
            return [hold.end for hold in latest if hold.end > moment + run.hold / 2]

        def outlasted(start: int, end: int) -> _Outlasted | None:
            ended = [until for until in held_until(start) if until <= end + CLOCK_TOLERANCE]
            if not ended:
                return None
            finished = drained[bisect_left(queued, (start,)) - 1]
            finished = finished if finished <= end + CLOCK_TOLERANCE else max(ended)
            return _Outlasted(finished - start, end - finished)

        explained = []
        for call in run.calls:
            if held_until(call.start):
                self._calls[call] = outlasted(call.start, call.end)
            if call.end - call.start > run.hold / 2:
                explained.append(call.start)
        pauses = defaultdict(list)
        for start, end, place in run.pauses:
            unexplained = bisect_left(explained, start) == bisect_left(explained, end)
            if place and unexplained and (verdict := outlasted(start, end)):
                pauses[place].append(verdict)
        return pauses

    def _waits_in_driver(
        self, short: dict[Place, list[_Outlasted]], long: dict[Place, list[_Outlasted]]
    ) -> list[Unseen]:
        counts = {
            place: sum(map(self._follows_the_hold, short[place], long[place]))
            for place in short
            if place in long
        }
        return [Unseen(place, count) for place, count in counts.items() if count]

    def _polling(self) -> list[Unseen]:
        """A line that asks after the GPU again and again, the more often the longer it is held."""
        short, long = map(_query_loops, self._runs)
        counts = {
            place: sum(
                len(more) > len(fewer) and _span(more) - _span(fewer) > self._added_hold / 2
                for fewer, more in zip(short[place], long[place], strict=False)
            )
            for place in short
            if place in long
        }
        return [Unseen(place, count) for place, count in counts.items() if count]


def is_query(call: Call) -> bool:
    return call.name.startswith(("cudaEventQuery", "cudaStreamQuery"))


def _query_loops(run: Run) -> dict[Place, list[list[Call]]]:
    loops = defaultdict(list)
    for place, calls in itertools.groupby(run.calls, key=lambda call: call.place if is_query(call) else None):
        if place:
            loops[place].append(list(calls))
    return loops


def _span(calls: Sequence[Call]) -> int:
    return calls[-1].end - calls[0].start
