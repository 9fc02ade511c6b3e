"""Says which lines account for a change in peak memory, in plain text."""

from collections.abc import Mapping

from syncpoint.contract.comparison import Comparison, LineMemoryChange, MemoryChange
from syncpoint.contract.memory import Category
from syncpoint.report.units import joined, quantity, source_line

_NOUNS: dict[Category, str] = {
    "parameters": "parameters",
    "optimizer_state": "optimizer state",
    "other": "inputs, buffers or workspaces",
    "gradients": "gradients",
    "activations": "activations",
    "temporaries": "temporaries",
}
_MOST_NAMED = 3
# A smaller share of a change is not worth a mention.
_NOTABLE_SHARE = 0.1
_NO_BREAKDOWN = "No line is named for the change in memory, since a side has no record of its allocations."


def size(added: int) -> str:
    return ("+" if added > 0 else "") + quantity(added, "bytes")


def place(line: LineMemoryChange) -> str:
    if not (line.file and line.line):
        return f"no line ({line.code[:1].lower()}{line.code[1:]})"
    where = source_line(line.file, line.line)
    if not line.of_baseline:
        return where
    return (
        where.replace("the set-up", "the baseline's set-up")
        if " of " in where
        else f"{where} of the baseline"
    )


def kinds(line: LineMemoryChange) -> str:
    """Names the categories in which a line changed, the largest first."""
    notable = _notable(line.categories, line.added)
    return joined([_NOUNS[name] for name, added in notable if added * line.added > 0] or ["memory"])


def named(change: MemoryChange) -> list[LineMemoryChange]:
    """Returns the few lines that account for most of the change."""
    lines = [line for line in change.lines if line.explains][:_MOST_NAMED]
    # Where the peak has moved, the lines that certainly changed may hold only a small part of the change.
    if sum(abs(line.added) for line in lines) < abs(change.added) * _NOTABLE_SHARE:
        return []
    return [line for line in lines if abs(line.added) >= abs(lines[0].added) * _NOTABLE_SHARE]


def main_line(change: MemoryChange) -> LineMemoryChange | None:
    """Returns the line that has most of the change, and more of it than all the others together."""
    along = [abs(line.added) for line in change.lines if line.added * change.added > 0]
    first = next(iter(named(change)), None)
    return (
        first if first and first.file and 2 * abs(first.added) > max(sum(along), abs(change.added)) else None
    )


def line_sentence(line: LineMemoryChange) -> str:
    where = place(line)
    subject = where if line.file else f"memory with {where}"
    # A file's name keeps its case.
    subject = subject[0].upper() + subject[1:] if subject.startswith(("line ", "memory with ")) else subject
    old, new, added = (quantity(one, "bytes") for one in (line.baseline, line.candidate, abs(line.added)))
    if line.of_baseline:
        return f"{subject} held {old} of {kinds(line)} at the peak, and no longer does."
    subject += ", which was edited," if line.baseline_code else ""
    more = f"{added} {'more' if line.added > 0 else 'less'}"
    return f"{subject} {'holds' if line.file else 'is'} {more} at the peak, in {kinds(line)} ({old} → {new})."


def lead(change: MemoryChange) -> str:
    """Names the line that changed most, or says why none is named."""
    if not change.reproduced:
        old, new = (quantity(peak, "bytes") for peak in (change.baseline, change.candidate))
        return (
            f"No line is named for the change in memory, since the profiled calls peak at {old} and {new}. "
            "The peak may be in the set-up or in a rare call, or memory may grow with every call."
        )
    if lines := named(change):
        return line_sentence(lines[0])
    if _is_offset(change):
        return "No line is named for the change in memory, since the two peaks hold different lines' tensors."
    return "The change in memory is spread over many lines."


def context(change: MemoryChange) -> list[str]:
    """Gives the whole change by category, and what sets the two peaks apart."""
    if not change.reproduced:
        return []
    parts = [f"{_NOUNS[name]} {size(added)}" for name, added in _notable(change.categories, change.added)]
    said = [f"The profiled call's peak {'rose' if change.added > 0 else 'fell'} by {_bytes(change.added)}"]
    said[0] += f": {'; '.join(parts)}." if parts else "."
    if abs(change.added - change.measured) > abs(change.measured) * _NOTABLE_SHARE:
        said.append(f"The timed calls differ by {_bytes(change.measured)}, so these amounts are rough.")
    if moved := change.moved:
        said.append(f"It moved from {moved.baseline} of the baseline to {moved.candidate}.")
    if _is_offset(change):
        amount = f"{_bytes(change.offset)} {'less' if change.added > 0 else 'more'}"
        said.append(f"Other lines hold {amount} at the new peak.")
    return said


def details(compared: Comparison, with_code: bool = True) -> list[str]:
    """Lists the sentences for a report."""
    if not (change := compared.memory):
        metric = compared.metrics.get("memory")
        return [_NO_BREAKDOWN] if metric and metric.verdict == "slower" else []
    text = [] if named(change) else [lead(change), *_suspects(change)]
    for line in named(change):
        text.append(line_sentence(line))
        text += [f"    {line.code}"] if with_code and line.file else []
        text += [f"    Before: {line.baseline_code}"] if with_code and line.baseline_code else []
    return [*text, " ".join(said)] if (said := context(change)) else text


def _suspects(change: MemoryChange) -> list[str]:
    """Says where to look when a rise can be charged to no line. A page has its table for that."""
    grown = [line for line in change.lines if line.added >= change.added * _NOTABLE_SHARE > 0]
    if not (grown and _is_offset(change)):
        return []
    places = joined([f"{place(line)} ({kinds(line)} {size(line.added)})" for line in grown[:_MOST_NAMED]])
    return [
        f"The most that is new at the peak is from {places}, "
        "but the baseline may hold some of that at another moment."
    ]


def _is_offset(change: MemoryChange) -> bool:
    return change.offset >= abs(change.added) * _NOTABLE_SHARE


def _notable(categories: Mapping[Category, int], whole: int) -> list[tuple[Category, int]]:
    ranked = sorted(categories.items(), key=lambda item: -abs(item[1]))
    return [(name, added) for name, added in ranked if abs(added) >= abs(whole) * _NOTABLE_SHARE]


def _bytes(added: int) -> str:
    return quantity(abs(added), "bytes")
