"""Prints the results of a parameter grid in a terminal: one table, and then what needs attention."""

from collections.abc import Iterator, Mapping

from rich.console import Console

from syncpoint.cli.comparison_view import STYLES
from syncpoint.cli.remarks import remarks
from syncpoint.cli.terminal import Row, figure_cell, plain, print_table, say, wide_in_a_log
from syncpoint.contract.job import Job
from syncpoint.contract.result import Result
from syncpoint.report import comparison, findings, gate, grid, sentences
from syncpoint.report.units import assignments, case_label

_MOST_LABELS = 4


def print_grid(job: Job, results: Mapping[int, Result], with_remarks: bool) -> None:
    """Takes one benchmark's results, by their positions in the job."""
    console, first = wide_in_a_log(Console()), next(iter(results.values()))
    table, varied = grid.Table([*results.values()], [job.cases()[min(results)]]), _varied(results)
    labels = {at: assignments({name: one.params[name] for name in varied}) for at, one in results.items()}
    shared = {name: value for name, value in first.params.items() if name not in varied}
    say(console, f"{case_label(first.benchmark, shared)}, on {sentences.device(first)}", "bold")
    has_outcomes = any(one.error or one.comparison for one in results.values())
    # In a terminal, a comparison's rows take two lines anyway, and have no room for another column.
    is_stacked = table.is_compared and console.is_terminal
    has_verdicts = has_outcomes and not is_stacked
    rows = list[Row]()
    for position, result in results.items():
        outcome = comparison.outcome_of(job, position)
        mismatch = result.comparison.mismatch if result.comparison else None
        verdict = plain(gate.marked(outcome, mismatch), STYLES.get(mismatch or outcome, ""))
        label = plain(labels[position]) + "\n" + verdict if is_stacked else plain(labels[position])
        start: Row = [label, verdict] if has_verdicts else [label]
        for cells in table.rows(result):
            rows.append([*start, *(figure_cell(console, *cell, wraps=table.is_compared) for cell in cells)])
            start = [""] * len(start)
    print_table(console, ["", "verdict"] if has_verdicts else [""], table.headings, rows)
    say(console, sentences.legend(table.metrics, job.results), "dim", 2)
    if with_remarks:
        _print_remarks(console, results, labels)
        console.print()
        say(console, "--details prints each result in full.", "dim")


def _varied(results: Mapping[int, Result]) -> list[str]:
    first = next(iter(results.values())).params
    # By their text, since 1, 1.0 and true are equal in Python.
    return [name for name in first if len({repr(one.params[name]) for one in results.values()}) > 1]


def _print_remarks(console: Console, results: Mapping[int, Result], labels: Mapping[int, str]) -> None:
    """Prints each remark once, under the combinations that it applies to."""
    applies_to: dict[tuple[str, str], list[str]] = {}
    for position, result in results.items():
        for remark in dict.fromkeys(_remarks(result)):
            applies_to.setdefault(remark, []).append(labels[position])
    groups: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for remark, where in applies_to.items():
        groups.setdefault(tuple(where), []).append(remark)
    for group, lines in sorted(groups.items(), key=lambda found: -len(found[0])):
        more = f" and {len(group) - _MOST_LABELS:,} more" if group[_MOST_LABELS:] else ""
        heading = "All combinations" if len(group) == len(results) else "; ".join(group[:_MOST_LABELS]) + more
        console.print()
        say(console, heading, "bold", 2)
        for text, style in lines:
            say(console, text, style, 4)


def _remarks(result: Result) -> Iterator[tuple[str, str]]:
    """Yields each sentence with its style."""
    compared = result.comparison
    failed = result if result.error else compared
    if failed and failed.error:
        yield failed.error, "red"
        if failed.traceback:
            yield failed.traceback.rstrip(), "dim"
    if compared:
        if outputs := compared.outputs:
            yield outputs.message, "dim" if outputs.agree else "yellow"
        yield from ((comparison.stall_sentence(stall), "") for stall in compared.stalls)
        yield from ((warning, "yellow") for warning in compared.warnings)
    for finding in findings.leading_and_minor(result.findings)[0]:
        if not finding.harmless:
            yield f"! {findings.title(finding)}" + (f". Fix: {finding.fix}" if finding.fix else ""), "yellow"
    yield from remarks(result)
