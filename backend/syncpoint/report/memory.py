"""Words what holds the GPU's memory, in the same way for a page and for a terminal."""

from collections.abc import Mapping

from syncpoint.contract.memory import CATEGORIES, Category, LineMemory, MemoryUse
from syncpoint.contract.result import Result
from syncpoint.report.units import joined, quantity, share
from syncpoint.snippets.pasted import SETUP_NAME

_BRIEF_NAMES: dict[Category, str] = {"other": "inputs and buffers", "temporaries": "temporaries"}
_NAMED_SHARE = 0.05


def size(amount: float) -> str:
    return quantity(amount, "bytes")


def held(result: Result) -> MemoryUse | None:
    """Returns what was in use at a call's peak, or when the GPU ran out, if that was anything."""
    use = result.memory_at_failure or (result.diagnosis.memory if result.diagnosis else None)
    return use if use and use.peak else None


def summary(result: Result) -> str:
    if not (use := held(result)):
        return ""
    parts = [f"{size(amount)} of {name}" for name, amount in _notable(use.categories)]
    start = (
        "When memory ran out, the code held"
        if result.memory_at_failure
        else f"At its peak, a {result.unit} holds"
    )
    return f"{start} {size(use.peak)}, mainly {joined(parts)}."


def contents(categories: Mapping[Category, int]) -> str:
    """Says briefly what a line's or a module's memory is."""
    notable, whole = _notable(categories), sum(categories.values())
    if len(notable) == 1:
        return notable[0][0]
    return ", ".join(f"{name} {share(amount / whole)}" for name, amount in notable)


def place(line: LineMemory) -> str:
    """Names a line briefly, for a table's cell. It is empty for memory that has no line."""
    if line.file == SETUP_NAME:
        return f"set-up {line.line}"
    return str(line.where or "").removeprefix("line ")


def _notable(categories: Mapping[Category, int]) -> list[tuple[str, int]]:
    least = _NAMED_SHARE * sum(categories.values())
    return [
        (_BRIEF_NAMES.get(category, CATEGORIES[category].lower()), amount)
        for category, amount in sorted(categories.items(), key=lambda item: -item[1])
        if amount and amount >= least
    ]
