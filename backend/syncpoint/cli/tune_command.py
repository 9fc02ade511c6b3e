"""Tunes code on this machine. Exit status: 0 even if nothing helped, 1 failed or interrupted, 2 not run."""

import sys
from pathlib import Path
from typing import Any

import click

from syncpoint.cli.common import CommandError, device_options, json_option, needs, python_option
from syncpoint.cli.job_commands import what_to_measure
from syncpoint.cli.job_view import print_job
from syncpoint.cli.polling import interruption
from syncpoint.cli.script_job import TIMEOUT_SECONDS, script_job
from syncpoint.cli.sharing import prepare_sharing, share, sharing_options
from syncpoint.cli.terminal import notice, print_json, progress_line
from syncpoint.contract.parsing import InvalidInputError, validate_job
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.timeline import Timeline
from syncpoint.contract.tuning import DEFAULT_BUDGET_SECONDS
from syncpoint.measure.workloads.checkout import looks_like_benchmarks
from syncpoint.sources.archive import Tree

_WARNING = "Each trial runs the start of {} for real, so it may write files."
_OPTIONS = {"tune_budget": "--budget", "tune_without": "--without"}
# For the first measurement and the confirmations, which a budget does not cut short.
_TIMEOUT_RATIO = 2


def _is_script(word: str) -> bool:
    return word.endswith(".py") and not looks_like_benchmarks(Path(word))


class _Tune(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """What follows a script is the script's, while options may follow any other file."""
        ctx.allow_interspersed_args = not any(word == "-m" or _is_script(word) for word in args)
        return super().parse_args(ctx, args)


@click.command(cls=_Tune)
@click.argument("target", metavar="JOB.json | FILE.py[::NAME] | SCRIPT.py")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
@click.option("-m", "is_module", is_flag=True, help="The script is a module, as for python -m.")
@click.option("--step", metavar="FILE:LINE", help="End a script's step each time that this line is reached.")
@click.option(
    "--budget",
    type=float,
    metavar="SECONDS",
    help=f"Time to search, for each combination of parameters. [default: {DEFAULT_BUDGET_SECONDS}]",
)
@click.option("--without", multiple=True, metavar="CHANGE", help="Leave out a change, such as compile.")
@json_option
@sharing_options
@device_options
@python_option
def tune(
    target: str,
    arguments: tuple[str, ...],
    is_module: bool,
    step: str | None,
    budget: float | None,
    without: tuple[str, ...],
    as_json: bool,
    html: Path | None,
    project: str | None,
    gpu: int | None,
    cpu: bool,
    python: Path | None,
) -> None:
    """Find the fastest settings that keep the results, and print their code. It needs no server.

    Options go before a script. All that follows it is the script's. Ctrl-C gives the best so far.
    """
    if is_script := is_module or _is_script(target):
        settings = {"args": list(arguments), "step": step}
        spec = script_job(target, is_module, settings, None, TIMEOUT_SECONDS)
        file = None if is_module else Path(target)
        trees = list[Tree]()
    elif arguments or step:
        raise click.UsageError("Only a script takes arguments or --step.")
    else:
        spec, trees, file = what_to_measure(target)
    names = [name for given in without for name in given.replace(",", " ").split()]
    spec = prepare_sharing(_tuned(spec, budget, names), html, project, file)
    timelines: dict[int, Timeline] = {}
    if is_script:
        notice(_WARNING.format(target))
    with needs("worker"), progress_line() as show:
        from syncpoint.runner import local
        from syncpoint.runner.gpu import usable_device

        device = usable_device(gpu, cpu)
        job = local.run(spec, device, python, show, interruption(), timelines.__setitem__, trees=trees)
    if as_json:
        print_json(job)
    else:
        print_job(job if job.status == "failed" else job.model_copy(update={"output": ""}))
    share(job, timelines, html, project)
    sys.exit(0 if job.status == "succeeded" else 1)


def _tuned(spec: JobSpec, budget: float | None, without: list[str]) -> JobSpec:
    """Tunes each benchmark, and leaves out the baselines. Without a timeout of its own, it gets enough."""
    job: dict[str, Any] = spec.document()
    parts = [job["suite"]] if spec.suite else job["benchmarks"]
    for part in parts:
        part |= {"tune": True, "against": None, "tune_without": [*part.get("tune_without", []), *without]}
        part |= {} if budget is None else {"tune_budget": budget}
    try:
        spec = validate_job(job)
    except InvalidInputError as error:
        problem = error.fields[0]
        option = next((flag for name, flag in _OPTIONS.items() if name in problem.field), problem.field)
        raise CommandError(f"{option} {problem.message}") from error
    budgets = [case.benchmark.tune_budget or DEFAULT_BUDGET_SECONDS for case in spec.cases()]
    needed = max(TIMEOUT_SECONDS, _TIMEOUT_RATIO * sum(budgets or [budget or 0]))
    return spec if "timeout" in job else spec.model_copy(update={"timeout": needed})
