"""Finds the lines that account for a change in peak memory, from one profiled call on each side.

The two peaks can be at different moments of the call. A line then holds more at the new peak without
having changed: gradients, say, when the peak moves from the end of forward to the optimizer's step.
But the baseline held no more at that moment than at its own peak. So whatever seems to have grown only
because the peak moved is matched by what other lines no longer hold, and a line is named only for
growth beyond all of that. The same bound covers an allocation that moved from one line to another.
"""

from collections.abc import Mapping
from typing import NamedTuple

from syncpoint.compare import line_matching
from syncpoint.compare.line_matching import SourceLine
from syncpoint.contract.comparison import LineMemoryChange, MemoryChange, MetricChange, MovedPeak
from syncpoint.contract.diagnosis import Diagnosis, Line
from syncpoint.contract.memory import CATEGORIES, Category, MemoryUse
from syncpoint.contract.metrics import METRICS

# As for an alert.
_SMALLEST_SHARE = 0.01
# The profiled calls' peaks must differ by what `memory` does, within this factor.
_MOST_DISAGREEMENT = 2
# Shares of the whole change: to be listed, and to be named although other lines offset most of its own.
_LISTED_SHARE, _NOTABLE_SHARE = 0.01, 0.1
_MOST_LISTED_EACH_WAY = 10
# These are alive throughout a call, so it does not matter when the peak is.
_LASTING: tuple[Category, ...] = ("parameters", "optimizer_state", "other")

_Amounts = Mapping[Category, int]


class _Side(NamedTuple):
    use: MemoryUse
    # Every line that is known to have run, with what it holds at the peak.
    lines: dict[SourceLine, _Amounts]


def has_changed(metric: MetricChange) -> bool:
    """Says no to rounding, and to a figure that differs as much between one side's own processes."""
    size = abs(metric.candidate - metric.baseline)
    is_notable = size > metric.baseline * _SMALLEST_SHARE and size >= METRICS["memory"].smallest_change
    is_steady = metric.low is None or metric.high is None or not metric.low <= 1 <= metric.high
    return metric.verdict in ("slower", "faster") or (is_notable and is_steady)


def compare(baseline: Diagnosis, candidate: Diagnosis, memory_change: float) -> MemoryChange | None:
    """`memory_change` is the metric's, in bytes, and not zero. None if a side has no memory by line."""
    if not (baseline.memory and candidate.memory):
        return None
    old, new = _side(baseline, baseline.memory), _side(candidate, candidate.memory)
    change = MemoryChange(baseline=old.use.peak, candidate=new.use.peak, measured=round(memory_change))
    added = new.use.peak - old.use.peak
    if not 1 / _MOST_DISAGREEMENT <= added / memory_change <= _MOST_DISAGREEMENT:
        return change.model_copy(update={"reproduced": False})
    pairs = line_matching.match(list(old.lines), list(new.lines))
    rows = [_row(old, pairs.get(line), new, line) for line in new.lines]
    paired = set(pairs.values())
    rows += [_row(old, line, new, None) for line in old.lines if line not in paired]
    change.categories = _difference(old.use.categories, new.use.categories)
    change.moved = _moved(old, new, pairs)
    change.offset = sum(abs(row.added) for row in rows if row.added * added < 0)
    change.lines = _judged(rows, added, change.offset, old.use, new.use)
    return change


def _side(diagnosis: Diagnosis, use: MemoryUse) -> _Side:
    lines: dict[SourceLine, _Amounts] = {
        SourceLine(one.file, one.line, one.code.strip(), one.bytes): one.categories for one in use.lines
    }
    holding = {(line.file, line.number) for line in lines}
    for one in (*diagnosis.lines, *diagnosis.helpers):
        if (one.file, one.line) not in holding and one.code.strip():
            lines[SourceLine(one.file, one.line, one.code.strip(), 0)] = {}
    return _Side(use, lines)


def _row(old: _Side, before: SourceLine | None, new: _Side, after: SourceLine | None) -> LineMemoryChange:
    shown = after or before
    assert shown
    return LineMemoryChange(
        file=shown.file,
        line=shown.number,
        code=shown.code,
        of_baseline=after is None,
        baseline_code=before.code if before and before.text != shown.text else None,
        baseline=before.size if before else 0,
        candidate=after.size if after else 0,
        categories=_difference(old.lines[before] if before else {}, new.lines[after] if after else {}),
    )


def _judged(
    rows: list[LineMemoryChange], added: int, offset: int, old: MemoryUse, new: MemoryUse
) -> list[LineMemoryChange]:
    """Marks the lines that account for the change, and lists those first. A fall is a rise in reverse."""
    sign, whole = (1 if added > 0 else -1), abs(added)
    unlisted = _largest_unlisted(old if added > 0 else new)
    remainders = {(one.file, one.code) for one in (*old.lines, *new.lines) if one.is_remainder}
    lasting_offset = sum(max(0, -sign * _lasting(row)) for row in rows)
    along = [row for row in rows if sign * row.added >= whole * _LISTED_SHARE]
    for row in along:
        size = abs(row.added)
        sure = max(size - offset, min(size, sign * _lasting(row)) - lasting_offset)
        if not (row.baseline and row.candidate):
            sure -= unlisted
        is_remainder = (row.file, row.code) in remainders
        row.explains = not is_remainder and sure >= min(size / 2, whole * _NOTABLE_SHARE)
    against = [row for row in rows if -sign * row.added >= whole * _LISTED_SHARE]
    return [
        row
        for group in (along, against)
        for row in sorted(group, key=lambda row: (not row.explains, -abs(row.added)))[:_MOST_LISTED_EACH_WAY]
    ]


def _lasting(row: LineMemoryChange) -> int:
    return sum(row.categories.get(category, 0) for category in _LASTING)


def _largest_unlisted(use: MemoryUse) -> int:
    """Bounds the lines cut from a long list. One near the cut may be listed on one side only."""
    return use.lines[-2].bytes if len(use.lines) > 1 and use.lines[-1].is_remainder else 0


def _moved(old: _Side, new: _Side, pairs: Mapping[SourceLine, SourceLine]) -> MovedPeak | None:
    before, after = _running_at_peak(old), _running_at_peak(new)
    # A line with no partner may be the other side's, rewritten.
    if (
        not (before and after)
        or pairs.get(after) == before
        or not (after in pairs or before in pairs.values())
    ):
        return None
    return MovedPeak(baseline=str(_where(before)), candidate=str(_where(after)))


def _running_at_peak(side: _Side) -> SourceLine | None:
    step = max(side.use.steps, key=lambda step: sum(step.categories.values()), default=None)
    if not (step and step.line):
        return None
    return next((line for line in side.lines if _where(line) == Line(step.file, step.line)), None)


def _where(line: SourceLine) -> Line | None:
    return Line.of(line.file, line.number) if line.file and line.number else None


def _difference(old: _Amounts, new: _Amounts) -> dict[Category, int]:
    return {name: added for name in CATEGORIES if (added := new.get(name, 0) - old.get(name, 0))}
