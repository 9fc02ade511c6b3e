"""Prints where a call's time goes in a terminal: by line, module, operator and kernel."""

import ast
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rich.console import Console

from syncpoint.cli.terminal import Row, plain, print_table, say
from syncpoint.contract.diagnosis import Cost, Diagnosis, Finding, LineCost, ModuleCost
from syncpoint.contract.result import Result
from syncpoint.report import findings, roofline
from syncpoint.report.kernels import short_name
from syncpoint.report.units import joined, line_tag, plural, seconds

_MOST_KERNELS = 5
_MOST_OPERATORS = 5
_MOST_MODULES = 25
_MOST_HELPER_LINES = 10
_MOST_FILE_LINES = 20
_COSTS = ("host", "waiting", "kernels")
_OF_PEAK = "of peak"


def print_breakdown(console: Console, result: Result) -> None:
    if not (diagnosis := result.diagnosis):
        return
    _print_lines(console, diagnosis, result.findings)
    if idle := findings.idle_causes(result):
        causes = joined([f"{name} ({seconds(time)})" for name, time in idle])
        console.print()
        say(console, f"In a loop, the GPU is idle while the host is busy with {causes}.", indent=2)
    _print_modules(console, diagnosis)
    _print_operators(console, diagnosis)
    _print_kernels(console, diagnosis)
    console.print()
    if diagnosis.operators:
        legend = f"{_OF_PEAK}: the least time that the card needs, over the time taken."
        if diagnosis.total.unmodelled:
            legend += f" {roofline.coverage(diagnosis)} A row with ? has no model, and one with * lacks part."
        say(console, legend, "dim", 2)
    say(console, findings.observer_effect(result), "dim", 2)


def _of_peak(diagnosis: Diagnosis, cost: roofline.Measured) -> list[str]:
    """Returns no cell for a result whose operators were not counted."""
    text = roofline.of_peak(cost).replace(roofline.NO_MODEL, "?") or "–"
    return [text + ("*" if roofline.left_out(cost) else "")] if diagnosis.operators else []


def _with_peak(diagnosis: Diagnosis, *headings: str) -> list[str]:
    return [*headings, _OF_PEAK] if diagnosis.operators else [*headings]


def _times(cost: Cost) -> list[str]:
    return [seconds(time) if time else "–" for time in (cost.host, cost.wait, cost.gpu)]


def _print_lines(console: Console, diagnosis: Diagnosis, found: Sequence[Finding]) -> None:
    skipped: set[int] = set()
    if findings.is_of_repository(diagnosis.lines):
        costliest = findings.costliest(diagnosis.lines, _MOST_FILE_LINES)
        shown = [(f"{line.file}:{line.line}", plain(line.code.strip()), line) for line in costliest]
    else:
        code = [line for line in diagnosis.lines if line.code.strip()[:1] not in ("", "#")]
        # A finding can be about a line that only some calls reach.
        skipped = _lines_not_run(diagnosis.lines) & {line.line for line in code} - {one.line for one in found}
        skipped |= {
            one.line for one, body in pairwise(code) if one.code.strip() == "else:" and body.line in skipped
        }
        shown = [(str(line.line), plain(line.code), line) for line in code if line.line not in skipped]
    helpers = findings.costliest(diagnosis.helpers, _MOST_HELPER_LINES)
    shown += [(f"set-up {line.line}", plain(line.code.strip(), "dim"), line) for line in helpers]
    rows: list[Row] = [
        [
            label,
            text + plain(f"\n{findings.waiting(line)}" if line.wait else "", "red"),
            *_times(line),
            *_of_peak(diagnosis, line),
        ]
        for label, text, line in shown
    ]
    print_table(console, ["line", ""], _with_peak(diagnosis, *_COSTS), rows)
    if skipped:
        say(console, f"Not shown: {plural(len(skipped), 'line')} that this call did not run.", "dim", 2)


def _lines_not_run(lines: Sequence[LineCost]) -> set[int]:
    """Finds a snippet's branches that were not taken.

    It goes by whole statements, because a line such as a closing bracket runs without being timed.
    It skips functions' bodies, which may have run compiled or on another thread.
    """
    timed, not_run = {line.line for line in lines if line.host or line.gpu}, set[int]()
    try:
        pending: list[ast.AST] = [*ast.parse("\n".join(line.code for line in lines)).body]
    except SyntaxError:
        # The worker's Python may be newer than this one.
        return not_run
    while pending:
        if not isinstance(parent := pending.pop(), ast.FunctionDef | ast.AsyncFunctionDef):
            pending += (children := list(ast.iter_child_nodes(parent)))
            spans = [
                range(one.lineno, (one.end_lineno or 0) + 1)
                for one in children
                if isinstance(one, ast.stmt | ast.ExceptHandler)
            ]
            not_run.update(*(span for span in spans if timed.isdisjoint(span)))
    return not_run


def _print_modules(console: Console, diagnosis: Diagnosis) -> None:
    if not diagnosis.modules:
        return
    depth = findings.module_depth(diagnosis.modules)
    shown = [one for one in diagnosis.modules if one.depth <= depth][:_MOST_MODULES]
    passes = {"forward": [one.forward for one in shown]}
    if any(module.backward.launches for module in diagnosis.modules):
        passes["backward"] = [one.backward for one in shown]
    columns: dict[str, Sequence[str]] = {}
    for way, costs in passes.items():
        cells = zip(*([*_times(cost), *_of_peak(diagnosis, cost)] for cost in costs), strict=True)
        for name, column in zip(_with_peak(diagnosis, *_COSTS), cells, strict=True):
            # With two passes, the names need the room of a column that has nothing in it.
            if len(passes) == 1 or set(column) != {"–"}:
                columns[f"{way}\n{name}" if len(passes) > 1 else name] = column
    print_table(console, ["module"], [*columns], [*zip(_nested_names(shown), *columns.values(), strict=True)])


def _nested_names(modules: Sequence[ModuleCost]) -> Iterator[str]:
    """Below the first two levels, a name leaves out its parent's, so that it fits beside the figures."""
    latest: dict[int, str] = {}
    for module in modules:
        latest[module.depth] = name = module.name
        parent = latest.get(module.depth - 1, "") if module.depth > 1 else ""
        yield " " * module.depth + (name.removeprefix(parent) if name.startswith(f"{parent}.") else name)


def _longest(noun: str, rows: Sequence[object], most: int) -> str:
    return f"{noun} (the longest {most})" if rows[most:] else noun


def _print_operators(console: Console, diagnosis: Diagnosis) -> None:
    rows: list[Row] = [
        [
            plain(one.name + (" (backward)" if one.in_backward and "backward" not in one.name else ""))
            + plain(one.inputs and f"\n{one.inputs}", "dim"),
            line_tag(one.where) if one.where else "–",
            f"{one.count:,}",
            seconds(one.gpu),
            *_of_peak(diagnosis, one),
        ]
        for one in diagnosis.operators[:_MOST_OPERATORS]
    ]
    heading = _longest("operator", diagnosis.operators, _MOST_OPERATORS)
    print_table(console, [heading], ["line", "count", "time", _OF_PEAK], rows)


def _print_kernels(console: Console, diagnosis: Diagnosis) -> None:
    rows: list[Row] = [
        [
            plain(short_name(one.name))
            + plain("" if one.operator in (None, one.name) else f"\n{one.operator}", "dim"),
            f"{one.count:,}",
            seconds(one.gpu),
            *_of_peak(diagnosis, one),
        ]
        for one in diagnosis.kernels[:_MOST_KERNELS]
    ]
    heading = _longest("kernel", diagnosis.kernels, _MOST_KERNELS)
    print_table(console, [heading], _with_peak(diagnosis, "count", "time"), rows)
