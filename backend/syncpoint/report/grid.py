"""Lays out several results as one table, with the baseline and the change where they were compared."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from syncpoint.contract.benchmark import Case
from syncpoint.contract.metrics import HEADLINES, METRICS, SCRIPT_HEADLINE
from syncpoint.contract.result import Result
from syncpoint.report import comparison, sentences
from syncpoint.report.units import assignments, figure, uncertainty

_TIMINGS = {"cuda": ("wall", "gpu", "busy"), "cpu": ("wall", "loop")}
_MOST_LABELS = 4

Remark = TypeVar("Remark")


class Cell(NamedTuple):
    text: str = "–"
    interval: str = ""


class Table:
    """A result is a row, with a column for each metric. A comparison needs four, so it has a row for each."""

    def __init__(self, results: Sequence[Result], cases: Sequence[Case] = ()) -> None:
        """Beside `efficiency`, it has only the rates of the work that one of the `cases` declares."""
        compared = [one.comparison for one in results if one.comparison and one.comparison.metrics]
        self.is_compared = bool(compared)
        # Factors and percentages in one column would be hard to compare.
        self._as_factor = any(map(comparison.uses_factors, compared))
        measured = {name for one in results for name in one.metrics}
        shown = {name for name in measured if METRICS[name].per}
        if "efficiency" in shown:
            declared = {work for case in cases for work in case.benchmark.work()}
            shown -= {
                name for name in sentences.RATES_BEHIND_EFFICIENCY if METRICS[name].work not in declared
            }
        self.has_rates = bool(shown - {"efficiency"})
        if compared:
            # Unless the work has changed, it would repeat the row of `busy`.
            shown.discard("efficiency")
            shown |= measured.intersection(HEADLINES)
            # Whatever else gave a row its verdict, such as memory.
            changes = [change for one in compared for change in one.metrics.items()]
            shown |= {name for name, change in changes if change.verdict not in (None, "same")}
        else:
            shown.update(_TIMINGS[results[0].device_type if results else "cpu"])
            if self.has_rates and "efficiency" in shown:
                # Eighty columns have no room for all of them, and `busy` says nearly the same.
                shown.discard("gpu")
        shown |= measured & {"first_token"}
        if any(one.script and one.script.step for one in results):
            shown.add(SCRIPT_HEADLINE)
            shown.discard("gpu")
        self.metrics = [name for name in METRICS if name in shown]
        self.headings = ["metric", "baseline", "new", "change"] if compared else self.metrics

    def rows(self, result: Result) -> list[list[Cell]]:
        """Returns at least one row."""
        if not self.is_compared:
            return [[cell(result, name) for name in self.metrics]]
        rows = [
            [Cell(name), *self._compared(result, name)] for name in self.metrics if name in result.metrics
        ]
        return rows or [[Cell()] * len(self.headings)]

    def _compared(self, result: Result, name: str) -> list[Cell]:
        compared, baseline = result.comparison, result.baseline
        if not (compared and baseline and (change := compared.metrics.get(name))):
            return [cell(baseline, name) if baseline else Cell(), cell(result, name), Cell()]
        # The comparison's figures, and not the results' own, so that they agree with the change beside them.
        old, new = figure(name, change.baseline, baseline.items), figure(name, change.candidate, result.items)
        parts = (part(name, change, self._as_factor) for part in (comparison.difference, comparison.interval))
        return [Cell(old), Cell(new), Cell() if compared.error else Cell(*parts)]


def cell(result: Result, name: str) -> Cell:
    metric = result.metrics.get(name)
    if not metric:
        return Cell()
    # A rate of `busy` has the same interval as `busy`, which is beside it.
    interval = "" if METRICS[name].per == "busy" else uncertainty(name, metric)
    return Cell(figure(name, metric.median, result.items), interval)


def varied(results: Mapping[int, Result]) -> list[str]:
    return varied_among([one.params for one in results.values()])


def varied_among(listed: Sequence[Mapping[str, object]], always: str | None = None) -> list[str]:
    names = dict.fromkeys(name for params in listed for name in params)
    # By their text, since 1, 1.0 and true are equal in Python.
    return [name for name in names if name == always or len({repr(one.get(name)) for one in listed}) > 1]


def labels(results: Mapping[int, Result]) -> dict[int, str]:
    """Labels one benchmark's results by the parameters that differ between them."""
    names = varied(results)
    return {at: assignments({name: one.params[name] for name in names}) for at, one in results.items()}


def grouped(
    results: Mapping[int, Result], remarks_on: Callable[[Result], Iterable[Remark]]
) -> list[tuple[str, list[Remark]]]:
    """Returns each remark once, under a heading that names the combinations that it applies to."""
    applies_to: dict[Remark, list[str]] = {}
    for position, label in labels(results).items():
        for remark in dict.fromkeys(remarks_on(results[position])):
            applies_to.setdefault(remark, []).append(label)
    groups: dict[tuple[str, ...], list[Remark]] = {}
    for remark, where in applies_to.items():
        groups.setdefault(tuple(where), []).append(remark)
    headed = []
    for group, remarks in sorted(groups.items(), key=lambda found: -len(found[0])):
        more = f" and {len(group) - _MOST_LABELS:,} more" if group[_MOST_LABELS:] else ""
        heading = "All combinations" if len(group) == len(results) else "; ".join(group[:_MOST_LABELS]) + more
        headed.append((heading, remarks))
    return headed
