"""A job's results as the rows and the remarks of a CI report, whatever its format."""

from dataclasses import dataclass

from syncpoint.contract.comparison import Comparison
from syncpoint.contract.job import Job
from syncpoint.contract.result import UNITS, Result
from syncpoint.report import comparison
from syncpoint.report.units import plural, quantity, uncertainty

_COLUMNS = ("busy", "wall", "memory", "stalls")
_WORST_FIRST = ("error", "slower", "unsure", "faster", "new", "removed", "same", "measured")
_MOST_KERNELS = 5
_MOST_STALLS = 20


@dataclass(frozen=True)
class Row:
    label: str
    # One of `_WORST_FIRST`.
    standing: str
    # None for a benchmark that was removed.
    position: int | None
    file: str | None
    # By metric: the figure, and what qualifies it.
    cells: dict[str, tuple[str, str]]
    remarks: list[str]
    traceback: str | None = None

    @property
    def marked_standing(self) -> str:
        return f"{comparison.SYMBOLS.get(self.standing, '')} {self.standing}".strip()


def rows(job: Job) -> list[Row]:
    """The worst first."""
    labels = comparison.labels([*job.results, *job.removed])
    found = [
        Row(
            label,
            comparison.standing(job, position),
            position,
            result.file,
            _cells(result),
            remarks(result),
            result.traceback or (result.comparison.traceback if result.comparison else None),
        )
        for position, (label, result) in enumerate(zip(labels, job.results, strict=False))
    ]
    gone = zip(labels[len(job.results) :], job.removed, strict=True)
    found += [Row(label, "removed", None, case.file, {}, []) for label, case in gone]
    return sorted(found, key=lambda row: _WORST_FIRST.index(row.standing))


def columns(listed: list[Row]) -> list[str]:
    return [name for name in _COLUMNS if any(name in row.cells for row in listed)]


def remarks(result: Result) -> list[str]:
    """Nothing for a result that needs no explaining."""
    compared = result.comparison
    if result.error or not compared:
        return [result.error] if result.error else []
    details = changes(compared)
    if compared.error and not result.baseline and result.file:
        details.append("If this change mends the base, leave the benchmark out of this one run with -k.")
    return [comparison.headline(compared), *details] if details or compared.verdict != "same" else []


def changes(compared: Comparison) -> list[str]:
    said = []
    for stall in compared.stalls[:_MOST_STALLS]:
        said.append(comparison.stall_sentence(stall))
        if stall.change == "gained":
            said += [f"    {code}"] if (code := comparison.stall_code(stall)) else []
            said += [f"    Fix: {stall.finding.fix}"] if stall.finding.fix else []
    said += [comparison.kernel_sentence(kernel) for kernel in compared.kernels[:_MOST_KERNELS]]
    for noun, unsaid in (
        ("stall", compared.stalls[_MOST_STALLS:]),
        ("kernel", compared.kernels[_MOST_KERNELS:]),
    ):
        said += [f"{plural(len(unsaid), f'more {noun}')} changed."] if unsaid else []
    said += [compared.outputs.message] if compared.outputs else []
    return said + compared.warnings


def _cells(result: Result) -> dict[str, tuple[str, str]]:
    if not (result.comparison and result.comparison.metrics):
        return {
            name: (quantity(metric.median, UNITS[name]), uncertainty(name, metric))
            for name, metric in result.metrics.items()
        }
    cells = {}
    for name, metric in result.comparison.metrics.items():
        old, new = comparison.values(name, metric)
        mark = "" if metric.verdict in (None, "same") else f"{comparison.SYMBOLS[metric.verdict]} "
        if UNITS[name] == "count":
            cells[name] = (mark + (new if old == new else f"{old} → {new}"), "")
        else:
            span = comparison.interval(name, metric)
            cells[name] = (f"{mark}{new}, {comparison.difference(name, metric)}", span)
    return cells
