"""Prints a comparison, or a gate's table of them, in a terminal."""

from rich.console import Console

from syncpoint.cli.terminal import Row, figure_cell, plain, print_table, say, wide_in_a_log
from syncpoint.contract.comparison import Comparison
from syncpoint.contract.job import Job
from syncpoint.report import comparison, environment, gate, sentences

STYLES = (
    dict.fromkeys(("slower", "error", "regression", "failed"), "red")
    | dict.fromkeys(("unsure", "differ", "skipped"), "yellow")
    | dict.fromkeys(("faster", "passed"), "green")
)


def print_comparison(console: Console, compared: Comparison) -> None:
    style = STYLES.get(compared.mismatch or compared.verdict, "")
    say(console, comparison.headline(compared), f"bold {style}")
    if compared.traceback:
        console.print(plain(compared.traceback.rstrip(), "dim"), soft_wrap=True)
    rows, as_factor = list[Row](), comparison.uses_factors(compared)
    for name, metric in compared.metrics.items():
        change = [part(name, metric, as_factor) for part in (comparison.difference, comparison.interval)]
        verdict = plain(metric.verdict or "", STYLES.get(metric.verdict or "", ""))
        rows.append([name, *comparison.values(name, metric), *change, comparison.threshold(metric), verdict])
    print_table(console, [""], ["baseline", "new", "change", "95% CI", "threshold", "verdict"], rows)
    console.print()
    outputs = compared.outputs.message if compared.outputs else ""
    changes = [*environment.differences(compared), *gate.changes(compared)]
    for line in filter(None, [outputs, *changes, comparison.method(compared)]):
        say(console, line, indent=2)
    console.print()


def print_gate(job: Job, to_stderr: bool) -> None:
    console, rows = wide_in_a_log(Console(stderr=to_stderr)), gate.rows(job)
    table, columns = list[Row](), gate.columns(rows)
    for row in rows:
        figures = [figure_cell(console, *row.cells.get(name, ("", ""))) for name in columns]
        style = "red" if row.is_a_regression else STYLES.get(row.mismatch or row.outcome, "")
        table.append([plain(row.marked_outcome, style), row.label, *figures])
    print_table(console, ["verdict", "benchmark"], columns, table)
    say(console, sentences.legend(columns, job.results) + "\n", "dim", 2)
    for previous, row in zip([None, *rows], rows, strict=False):
        if row.remarks:
            say(console, row.label, "bold")
            for line in row.remarks:
                say(console, line, indent=2)
            if row.traceback and not (previous and previous.traceback == row.traceback):
                console.print(plain(row.traceback.rstrip(), "dim"), soft_wrap=True)
            console.print()
    for line in gate.environment_differences(job):
        say(console, line)
    for warning in job.warnings:
        say(console, warning, "yellow")
    if failure := comparison.job_failure(job):
        say(console, failure, "red")
    if unmeasured := gate.unmeasured(job):
        say(console, unmeasured, "yellow")
    print_outcome(console, job)


def print_outcome(console: Console, job: Job) -> None:
    style = "yellow" if gate.is_a_partial_pass(job) else STYLES[job.gate or "error"]
    say(console, gate.headline(job), f"bold {style}")
