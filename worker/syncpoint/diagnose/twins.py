"""Finds a lightly followed CUDA call again in the closely followed runs, which know more about it."""

from collections import defaultdict
from collections.abc import Sequence

from syncpoint.diagnose.observation import Call, Run

_Groups = dict[tuple[object, ...], list[Call]]


class Twins:
    """The nth launch of a line is the nth in another run too, if the line launched as many there."""

    def __init__(self, closely: Sequence[Run]) -> None:
        self._known = {by_work: [_grouped(run, by_work) for run in closely] for by_work in (False, True)}

    def of(self, run: Run) -> dict[Call, list[Call]]:
        twins: dict[Call, list[Call]] = {}
        # If the counts differ, as with data that varies, each kernel's own count may still agree.
        for by_work, known in self._known.items():
            for key, calls in _grouped(run, by_work).items():
                if calls[0] not in twins:
                    alike = [groups[key] for groups in known if len(groups.get(key, ())) == len(calls)]
                    twins |= zip(calls, map(list, zip(*alike, strict=True)), strict=False)
            if len(twins) == len(run.calls):
                break
        return twins


def fullest(twins: Sequence[Call]) -> Call:
    """The profiler now and then fails to link a call to its operator."""
    return next((twin for twin in twins if twin.operators), twins[0])


def _grouped(run: Run, by_work: bool) -> _Groups:
    groups: _Groups = defaultdict(list)
    for call in run.calls:
        work = call.work[0].name if by_work and call.work else None
        groups[call.place and call.place.outer_statement, call.name, work].append(call)
    return groups
