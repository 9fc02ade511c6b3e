"""Prints a script's steps in a terminal: what a step is, its phases, and the work that only some have."""

from collections.abc import Sequence

from rich.console import Console

from syncpoint.cli.terminal import Row, print_table, say
from syncpoint.contract.result import Result
from syncpoint.contract.script import ScriptReport
from syncpoint.report import script
from syncpoint.report.units import seconds, share

_MOST_LINES = 15
_NOTABLE_LINE_SHARE = 0.005
_BARS = "▁▂▃▄▅▆▇█"
_CHART_COLUMNS = 45


def print_steps(console: Console, result: Result) -> None:
    if not (report := result.script) or (result.error and not report.step):
        return
    console.print()
    for sentence in (script.what_a_step_is, script.what_was_timed, script.what_was_skipped):
        if text := sentence(report):
            say(console, text, indent=2)
    if not report.step:
        return
    times = report.step_times
    # On an old terminal every bar would be a question mark.
    bars = "" if console.options.ascii_only else f"{_chart(times)}  "
    console.print()
    say(console, f"{bars}steps of {seconds(min(times))} to {seconds(max(times))}", indent=2)
    _print_phases(console, report)
    rows: list[Row] = [
        [
            script.periodic_name(work),
            str(work.where or ""),
            script.how_often(report, work),
            script.each_time(work),
            share(work.share),
        ]
        for work in report.periodic
    ]
    print_table(console, ["only in some steps", "", ""], ["each time", "of loop"], rows)


def print_script_lines(console: Console, result: Result) -> None:
    if not (report := result.script) or (result.error and result.error_kind != "timeout"):
        return
    least = _NOTABLE_LINE_SHARE * sum(line.host for line in report.lines)
    shown = [line for line in report.lines[:_MOST_LINES] if max(line.host, line.until_done or 0) >= least]
    on_gpu = any(line.until_done is not None for line in shown)
    rows: list[Row] = [
        [f"{line.file}:{line.line}", line.code, seconds(line.host)]
        + ([seconds(line.until_done or 0)] if on_gpu else [])
        for line in sorted(shown, key=lambda line: (line.file, line.line))
    ]
    print_table(console, ["line", ""], ["host", "until done"] if on_gpu else ["host"], rows)
    if rows:
        console.print()
        say(console, script.lines_method(report), "dim", 2)


def _print_phases(console: Console, report: ScriptReport) -> None:
    has_kernels = any(phase.gpu is not None for phase in report.phases)
    rows: list[Row] = [
        [script.PHASES[phase.name], seconds(phase.host), share(script.phase_share(report, phase.host))]
        + ([seconds(phase.gpu) if phase.gpu else "–"] if has_kernels else [])
        for phase in report.phases
        if phase.host or phase.gpu
    ]
    print_table(console, ["in a step"], ["host", "of loop", *(["kernels"] if has_kernels else [])], rows)
    if has_kernels:
        say(console, script.GPU_PHASES, "dim", 2)


def _chart(times: Sequence[float]) -> str:
    """Each column is the slowest of its steps, from zero."""
    columns = min(len(times), _CHART_COLUMNS)
    edges = [len(times) * column // columns for column in range(columns + 1)]
    slowest = [max(times[edges[column] : edges[column + 1]]) for column in range(columns)]
    return "".join(_BARS[round(time / max(slowest) * (len(_BARS) - 1))] for time in slowest)
