"""Prints the results of a parameter grid in a terminal: one table, and then what needs attention."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from rich.console import Console

from syncpoint.cli.comparison_view import STYLES
from syncpoint.cli.remarks import remarks
from syncpoint.cli.terminal import Row, figure_cell, plain, print_table, say, wide_in_a_log
from syncpoint.contract.job import Job
from syncpoint.contract.result import Result
from syncpoint.report import comparison, findings, gate, grid, sentences
from syncpoint.report.units import case_label


def print_grid(job: Job, results: Mapping[int, Result], with_remarks: bool) -> None:
    """Takes one benchmark's results, by their positions in the job."""
    console, labels = wide_in_a_log(Console()), grid.labels(results)
    table = grid.Table([*results.values()], [job.cases()[min(results)]])
    print_heading(console, results)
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
        print_remarks(console, results, _remarks)
        console.print()
        say(console, "--details prints each result in full.", "dim")


def print_heading(console: Console, results: Mapping[int, Result]) -> None:
    first, varied = next(iter(results.values())), grid.varied(results)
    shared = {name: value for name, value in first.params.items() if name not in varied}
    say(console, f"{case_label(first.benchmark, shared)}, on {sentences.device(first)}", "bold")


def print_remarks(
    console: Console, results: Mapping[int, Result], remarks_on: Callable[[Result], Iterable[tuple[str, str]]]
) -> None:
    """Prints each remark once, under the combinations that it applies to."""
    for heading, lines in grid.grouped(results, remarks_on):
        console.print()
        if len(results) > 1:
            say(console, heading, "bold", 2)
        for text, style in lines:
            say(console, text, style, 4)


def _remarks(result: Result) -> Iterator[tuple[str, str]]:
    """Yields each sentence with its style."""
    compared = result.comparison
    failed = result if result.error else compared
    if failed and failed.error:
        yield failed.error, "" if result.too_large else "red"
        if failed.traceback and not result.too_large:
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
