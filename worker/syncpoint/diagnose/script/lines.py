"""Gives a script's time by line where there is no profile: on a CPU, and for a script that ended first."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from syncpoint.contract.script import ScriptLine
from syncpoint.protocol.script import LineVisit, ScriptRun, Step
from syncpoint.protocol.trace import StackFrame

_MOST_LINES = 200
# Timing each line slows down code that makes thousands of calls. It is then the samples that are truer.
_MOST_SLOWDOWN = 1.2
_VISIT_SECONDS = 1e-6


def of_whole_script(run: ScriptRun) -> tuple[list[ScriptLine], bool]:
    """Returns the costliest first, and whether they are from samples."""
    traced = sum(visit.host for visit in run.visits)
    if traced < _MOST_SLOWDOWN * (traced - len(run.visits) * _VISIT_SECONDS):
        return _rows(((one.frame, one.host, one.gpu) for one in run.visits), 1), False
    return _rows(((one.frame, one.seconds, None) for one in run.samples), 1), True


def of_step(run: ScriptRun, ordinary: Mapping[int, Step]) -> tuple[list[ScriptLine], bool]:
    """The same for a step. `ordinary` are the steady steps without periodic work, by their positions."""
    visits = _of_most_steps(run.visits)
    traced = sum(visit.host for visit in visits) / run.visited_steps
    if (
        1 / _MOST_SLOWDOWN
        < traced / statistics.fmean(one.seconds for one in ordinary.values())
        < _MOST_SLOWDOWN
    ):
        return _rows(((one.frame, one.host, one.gpu) for one in visits), run.visited_steps), False
    samples = (one for one in run.samples if one.step in ordinary)
    return _rows(((one.frame, one.seconds, None) for one in samples), len(ordinary)), True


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
