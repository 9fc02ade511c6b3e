"""Gives a script's time by line where there is no profile: on a CPU, and for a script that ended first."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from syncpoint.contract.script import ScriptLine
from syncpoint.protocol.script import LineVisit, ScriptRun
from syncpoint.protocol.trace import StackFrame

_MOST_LINES = 200
# Timing each line slows down code that passes through thousands. It is then the looks that are truer.
_MOST_SLOWDOWN = 1.25
_VISIT_SECONDS = 1e-6


def by_line(run: ScriptRun) -> tuple[list[ScriptLine], bool]:
    """Returns the costliest first, for a step or for the whole script, and whether they are from samples."""
    traced = sum(visit.host for visit in run.visits)
    if run.visits and traced < _MOST_SLOWDOWN * (traced - len(run.visits) * _VISIT_SECONDS):
        visits = _of_most_steps(run.visits) if run.steps else run.visits
        return _rows(((one.frame, one.host, one.gpu) for one in visits), run.visited_steps), False
    steps = len(run.steps.steady) if run.steps else 1
    return _rows(((one.frame, one.seconds, None) for one in run.samples), steps), True


def _of_most_steps(visits: Sequence[LineVisit]) -> list[LineVisit]:
    """Leaves out an evaluation or the like, which a few steps have by chance. No line runs between steps."""
    steps = [
        {one.frame for one in step} for runs, step in groupby(visits, lambda one: bool(one.frame)) if runs
    ]
    counts = Counter(frame for step in steps for frame in step)
    return [one for one in visits if counts[one.frame] * 2 >= len(steps)]


def _rows(times: Iterable[tuple[StackFrame | None, float, float | None]], steps: int) -> list[ScriptLine]:
    host, on_gpu = (defaultdict[tuple[str, int, str], float](float) for _ in range(2))
    for frame, seconds, until_done in times:
        if users := next(
            (one for one in reversed(frame.stack if frame else []) if one.is_users and one.line), None
        ):
            host[key := (users.file, users.line, users.code)] += seconds / steps
            if until_done is not None:
                on_gpu[key] += until_done / steps
    costliest = sorted(host, key=lambda key: -max(host[key], on_gpu.get(key, 0)))[:_MOST_LINES]
    return [
        ScriptLine(file=key[0], line=key[1], code=key[2], host=host[key], until_done=on_gpu.get(key))
        for key in costliest
    ]
