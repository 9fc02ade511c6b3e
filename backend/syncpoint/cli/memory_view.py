"""Prints what holds the GPU's memory in a terminal: at a call's peak, or when it ran out."""

from rich.console import Console

from syncpoint.cli.terminal import Row, plain, print_table, say
from syncpoint.contract.result import Result
from syncpoint.report import memory, roofline
from syncpoint.report.units import plural

_MOST_LINES = 5


def print_memory(console: Console, result: Result) -> None:
    if not (use := memory.held(result)):
        return
    console.print()
    say(console, memory.summary(result), indent=2)
    rows: list[Row] = [
        [
            memory.place(line) or "–",
            plain(line.code.strip()) + plain(f"\n{memory.contents(line.categories)}", "dim"),
            memory.size(line.bytes),
            roofline.percent(line.bytes / use.peak),
        ]
        for line in use.lines[:_MOST_LINES]
    ]
    if rest := use.lines[_MOST_LINES:]:
        amount = sum(line.bytes for line in rest)
        label = plain(plural(len(rest), "more line"), "dim")
        rows.append(["", label, memory.size(amount), roofline.percent(amount / use.peak)])
    print_table(console, ["line", ""], ["memory", "share"], rows)
