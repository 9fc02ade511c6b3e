"""Prints a job's results in a terminal: the answer and the best fix, and then the evidence."""

from rich.console import Console
from rich.padding import Padding

from syncpoint.cli.breakdown_view import print_breakdown
from syncpoint.cli.comparison_view import print_comparison, print_outcome
from syncpoint.cli.frontier_view import print_frontier
from syncpoint.cli.grid_view import print_grid
from syncpoint.cli.memory_view import print_memory
from syncpoint.cli.ranking_view import print_ranking
from syncpoint.cli.remarks import remarks
from syncpoint.cli.script_view import print_script_lines, print_steps
from syncpoint.cli.terminal import plain, print_table, say
from syncpoint.cli.tuning_view import print_tuning
from syncpoint.contract import frontier
from syncpoint.contract.diagnosis import Finding
from syncpoint.contract.job import Job
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.result import Result
from syncpoint.report import answer, comparison, findings, sentences
from syncpoint.report.units import case_label, figure, seconds, uncertainty

_OUTPUT_LINES = 15


def print_job(job: Job, with_details: bool = False) -> None:
    """A grid is one table. `with_details` prints each of its results in full before that."""
    console = Console()
    if lines := job.output.splitlines():
        say(
            console,
            "Output" if len(lines) <= _OUTPUT_LINES else f"Output (last {_OUTPUT_LINES} lines)",
            "bold",
        )
        console.print(Padding(plain("\n".join(lines[-_OUTPUT_LINES:]), "dim"), (0, 0, 1, 2), expand=False))
    has_legend, previous = False, None
    for benchmark, results in job.by_benchmark():
        is_ranked = any(result.ranking for result in results.values())
        is_tuned = any(result.tuning for result in results.values())
        is_alone = len(results) == 1 and not is_ranked
        for result in results.values() if with_details or is_tuned or is_alone else ():
            say(console, case_label(result.benchmark, result.params), "bold")
            if result.error and not result.is_skipped and result.error == previous:
                say(console, "The same error.", "red")
            else:
                print_result(console, result, with_legend=not has_legend)
            has_legend, previous = has_legend or bool(result.metrics), result.error
            console.print()
        if is_ranked:
            print_ranking(results)
            console.print()
        elif len(results) > 1 and not is_tuned:
            print_grid(job, results, with_remarks=not with_details)
            console.print()
        if found := frontier.of(benchmark, results):
            print_frontier(found)
            console.print()
    for warning in job.warnings:
        say(console, warning, "yellow")
    if any(result.mismatch for result in job.results) and job.status == "succeeded":
        print_outcome(console, job)
        return
    reason = f": {job.error}" if job.error and comparison.job_failure(job) else ""
    console.print(plain(f"Job {job.status}{reason}", "green" if job.status == "succeeded" else "red"))


def print_result(console: Console, result: Result, with_legend: bool) -> None:
    if result.comparison:
        print_comparison(console, result.comparison)
    if result.tuning:
        print_tuning(console, result)
        return
    say(console, sentences.headline(result), "yellow" if result.is_skipped else "red" if result.error else "")
    if limit := answer.limit(result):
        say(console, limit)
    if result.traceback:
        console.print(plain(result.traceback.rstrip(), "dim"), soft_wrap=True)
    ranking = answer.ranking(result.findings)
    for finding in ranking.first:
        console.print()
        _print_finding(console, finding, is_best=finding is ranking.best)
    print_steps(console, result)
    if result.metrics and not (result.script and not result.script.step):
        _print_metrics(console, result)
        if with_legend:
            timings = [name for name in result.metrics if not METRICS[name].is_exact]
            say(console, sentences.legend(timings, [result]), "dim", 2)
        console.print()
    for finding in ranking.further:
        _print_finding(console, finding)
    if ranking.minor:
        say(
            console,
            f"- {findings.minor_label(ranking.minor, result.findings, result.unit)}. --json lists them.",
            indent=2,
        )
    for text, style in remarks(result, sentences.explanations(result)):
        say(console, text, style, 2)
    print_breakdown(console, result)
    print_script_lines(console, result)
    print_memory(console, result)


def _print_metrics(console: Console, result: Result) -> None:
    rows = []
    for name, metric in result.metrics.items():
        tail = [figure(name, metric.p90), figure(name, metric.p99), f"{metric.count:,}"]
        rows.append([name, figure(name, metric.median, result.items), uncertainty(name, metric)])
        rows[-1] += tail if METRICS[name].is_time else []
    rows += [["first call", seconds(result.first_call)]] if result.first_call and not result.script else []
    print_table(console, [""], ["" if result.script else "median", "95% CI", "p90", "p99", "samples"], rows)


def _print_finding(console: Console, finding: Finding, is_best: bool = False) -> None:
    mark, style = ("-", "bold") if finding.harmless else ("!", "bold yellow")
    where = f", {finding.where}" if finding.where else ""
    label = " (best fix)" if is_best else " (warning)" if answer.is_warning(finding) else ""
    say(console, f"{mark} {findings.title(finding)}{where}{label}", style, 2)
    details = [(finding.message, "")]
    if finding.frame:
        details.append((f"{findings.frame_label(finding.frame)}: {finding.frame.code}", "dim"))
    if finding.fix:
        details += [(f"Fix: {finding.fix}", ""), (f"Risk: {finding.risk}", "dim")]
    for text, style in details:
        say(console, text, style, 4)
