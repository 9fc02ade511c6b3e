"""Drops the weakest candidates until each that is left stands up between its neighbours."""

import math

from syncpoint.trends.detection.candidates import propose, propose_between
from syncpoint.trends.detection.robust import Floats
from syncpoint.trends.detection.verdict import Verdict, judge

# Points on each side that a verdict rests on.
REACH = 120
# Divided by the points of the shorter level. It is less than a report needs: dropped into a neighbour's
# window, a doubtful step would make the noise there pass for a random walk.
EVIDENCE_TO_STAY = 13.0


def find_steps(values: Floats, *, logarithmic: bool) -> dict[int, Verdict]:
    """By index, in order."""
    pruner = _Pruner(values, logarithmic)
    steps = pruner.prune(propose(values))
    if more := propose_between(values, [0, *steps, len(values)]):
        return pruner.prune(sorted([*steps, *more]))
    return steps


def _without_weakest(steps: dict[int, Verdict]) -> list[int]:
    """Of two weak neighbours only the weaker goes, since the other may gain by the room."""
    margins = [math.inf, *map(_margin, steps.values()), math.inf]
    kept = []
    dropped = False
    for cut, left, own, right in zip(steps, margins, margins[1:], margins[2:], strict=False):
        dropped = not dropped and own < 0 and own <= min(left, right)
        if not dropped:
            kept.append(cut)
    return kept


def _margin(verdict: Verdict) -> float:
    return verdict.evidence - EVIDENCE_TO_STAY / verdict.shorter_level


class _Pruner:
    def __init__(self, values: Floats, logarithmic: bool) -> None:
        self._values = values
        self._logarithmic = logarithmic
        self._known: dict[tuple[int, int, int], tuple[int, Verdict]] = {}

    def prune(self, cuts: list[int]) -> dict[int, Verdict]:
        # A cut that moves changes its neighbours' windows, so one quiet sweep is not enough.
        quiet_sweeps = 0
        while quiet_sweeps < 2:
            steps = self._sweep(cuts)
            kept = _without_weakest(steps)
            quiet_sweeps = quiet_sweeps + 1 if len(kept) == len(cuts) else 0
            cuts = kept
        return steps

    def _sweep(self, cuts: list[int]) -> dict[int, Verdict]:
        steps = {}
        previous = 0
        for cut, following in zip(cuts, [*cuts[1:], len(self._values)], strict=False):
            previous, verdict = self._judge(max(previous, cut - REACH), cut, min(following, cut + REACH))
            steps[previous] = verdict
        return steps

    def _judge(self, start: int, cut: int, stop: int) -> tuple[int, Verdict]:
        if (start, cut, stop) not in self._known:
            window = self._values[start:stop]
            verdict = judge(window, cut - start, logarithmic=self._logarithmic, first=start == 0)
            moved = start + verdict.fit.split
            self._known[start, cut, stop] = self._known[start, moved, stop] = moved, verdict
        return self._known[start, cut, stop]
