"""Values in, changes out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from syncpoint.trends.detection.candidates import SHORTEST_LEVEL, propose
from syncpoint.trends.detection.fit import fit_step
from syncpoint.trends.detection.robust import Floats, median
from syncpoint.trends.detection.verdict import Verdict, judge

REACH = 120


@dataclass(frozen=True)
class Change:
    index: int
    ratio: float
    before: float
    after: float


def find_changes(values: Sequence[float] | Floats) -> list[Change]:
    raw = np.asarray(values, dtype=float)
    if len(bad := np.flatnonzero(~np.isfinite(raw))):
        raise ValueError(f"values[{bad[0]}] is {raw[bad[0]]}, but every value must be a finite number")
    if len(raw) < 2 * SHORTEST_LEVEL or raw.min() == raw.max():
        return []
    relative = bool(raw.min() > 0)
    scaled = np.log(raw) if relative else raw / np.abs(raw).max()
    cuts = [0, *propose(scaled), len(raw)]
    known: dict[tuple[int, int, int], Verdict] = {}
    settled = 0
    while settled < 2:
        margins = [math.inf] * len(cuts)
        for place in range(1, len(cuts) - 1):
            cut = cuts[place]
            start, stop = max(cuts[place - 1], cut - REACH), min(cuts[place + 1], cut + REACH)
            if (start, cut, stop) not in known:
                verdict = judge(scaled[start:stop], cut - start, relative=relative, first=start == 0)
                known[start, cut, stop] = known[start, start + verdict.split, stop] = verdict
            verdict = known[start, cut, stop]
            cuts[place], margins[place] = start + verdict.split, verdict.margin
        kept = [
            cut
            for place, cut in enumerate(cuts)
            if not (margins[place] < 0 and margins[place - 1] > margins[place] <= margins[place + 1])
        ]
        settled = settled + 1 if kept == cuts else 0
        cuts = kept
    changes = []
    for start, cut, stop in zip(cuts, cuts[1:], cuts[2:], strict=False):
        start, stop = max(start, cut - 30), min(stop, cut + 30)
        before, after = median(raw[start:cut]), median(raw[cut:stop])
        if relative and np.ptp(raw[start:cut]):
            fit = fit_step(scaled[start:stop], cut - start)
            before = math.exp(fit.baseline[cut - start])
            after = before * math.exp(fit.size)
        changes.append(
            Change(cut, after / before if before else math.copysign(math.inf, after), before, after)
        )
    return changes
