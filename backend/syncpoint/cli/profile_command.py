"""Profiles a script. Exit status: 0 succeeded, 1 failed or interrupted, 2 could not be run."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

import click

from syncpoint.cli import remote_profile
from syncpoint.cli.common import CommandError, device_options, json_option, needs, one_line, python_option
from syncpoint.cli.job_view import print_job
from syncpoint.cli.polling import interruption
from syncpoint.cli.sharing import prepare_sharing, share, sharing_options
from syncpoint.cli.terminal import plain, print_json
from syncpoint.contract.job import Job, Progress
from syncpoint.contract.parsing import InvalidInputError, validate_job
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.timeline import Timeline
from syncpoint.protocol.script import LAUNCHERS, ONE_RANK

_DEFAULT_PROJECT = "local"
# A real start-up can download and compile for a long time, and Ctrl-C gives the report so far.
_TIMEOUT_SECONDS = 3_600
_WARNING = "Running {} for real, so it may write files. It is stopped once its steps have been measured."
_OPTIONS = {"step": "--step", "steps": "--steps", "timeout": "--timeout", "name": "--name", "module": "-m"}


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="SCRIPT")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as for python -m.")
@click.option("--step", metavar="FILE:LINE", help="End a step each time that this line is reached.")
@click.option("--steps", type=int, metavar="N", help="Time this many steps. [default: 200, or those of 5 s]")
@click.option("--name", callback=one_line, help="The benchmark's name. [default: the script's]")
@click.option(
    "--timeout",
    type=float,
    default=_TIMEOUT_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="For it all.",
)
@json_option
@sharing_options
@device_options
@python_option
@remote_profile.remote_options
def profile(
    program: str,
    arguments: tuple[str, ...],
    is_module: bool,
    step: str | None,
    steps: int | None,
    name: str | None,
    timeout: float,
    as_json: bool,
    html: Path | None,
    project: str | None,
    gpu: int | None,
    cpu: bool,
    python: Path | None,
    remote: bool,
    wanted_device: str | None,
    worker: str | None,
) -> None:
    """Run an unchanged script, and say how long its steps take and why.

    Options go before SCRIPT. All that follows it is the script's.
    """
    remote_profile.check_options(remote, wanted_device, worker, gpu, python)
    if not is_module:
        _check_file(program)
    script = {
        "module" if is_module else "file": program,
        "args": list(arguments),
        "step": step,
        "steps": steps,
    }
    spec = _job(script, name or (program if is_module else Path(program).name)[-200:], timeout)
    if remote:
        remote_profile.run(spec, project, "cpu" if cpu else wanted_device, worker, as_json, html)
    spec = prepare_sharing(spec, html, project, None if is_module else Path(program))
    timelines: dict[int, Timeline] = {}
    terminal = _Terminal(as_json)
    with needs("worker"):
        from syncpoint.runner import local
        from syncpoint.runner.gpu import usable_device

        device = usable_device(gpu, cpu)
        terminal.say(_WARNING.format(program))
        job = local.run(
            spec,
            device,
            python,
            terminal.progress,
            interruption(),
            timelines.__setitem__,
            on_output=terminal.output,
        )
    terminal.end_line()
    if as_json:
        print_json(job)
    elif not _has_only_printed_help(job, arguments):
        click.echo()
        # Its output has been shown already.
        print_job(job.model_copy(update={"output": ""}))
    share(job, timelines, html, project)
    sys.exit(0 if job.status == "succeeded" else 1)


class _Terminal:
    """Shows the script's output as it comes. A redrawn progress line would garble the script's own."""

    def __init__(self, as_json: bool) -> None:
        self._as_json, self._is_mid_line, self._last = as_json, False, ""

    def output(self, text: str) -> None:
        if text:
            click.echo(text, nl=False, err=self._as_json, color=True)
            self._is_mid_line = not text.endswith("\n")

    def progress(self, progress: Progress) -> None:
        if progress.message != self._last:
            self._last = progress.message
            self.say(progress.message)

    def say(self, message: str) -> None:
        self.end_line()
        click.secho(plain(f"[syncpoint] {message}").plain, err=True, dim=True)

    def end_line(self) -> None:
        if self._is_mid_line:
            self.output("\n")


def _check_file(program: str) -> None:
    path = Path(program)
    if path.suffix == ".ipynb":
        raise CommandError("In a notebook, run %load_ext syncpoint.local, and start a cell with %%syncpoint.")
    if os.path.isdir(program):  # noqa: PTH112 (a Path raises for a name that is too long)
        raise CommandError(f"{program} is a folder. Name the script in it, or a package with -m.")
    if os.path.isfile(program):  # noqa: PTH113
        return
    if path.name.startswith("python"):
        raise CommandError(
            "Leave out python, as in: syncpoint profile train.py. Choose another with --python."
        )
    if path.name in LAUNCHERS:
        raise CommandError(f"{program} starts ranks in other processes. {ONE_RANK}")
    raise CommandError(f"There is no file named {program}.")


def _job(script: Mapping[str, object], name: str, timeout: float) -> JobSpec:
    try:
        return validate_job(
            {
                "project": _DEFAULT_PROJECT,
                "timeout": timeout,
                "benchmarks": [{"name": name, "script": script}],
            }
        )
    except InvalidInputError as error:
        problem = error.fields[0]
        field = problem.field.rpartition(".")[2]
        raise CommandError(f"{_OPTIONS.get(field, field)} {problem.message}") from error


def _has_only_printed_help(job: Job, arguments: tuple[str, ...]) -> bool:
    has_steps = any(result.script and result.script.step for result in job.results)
    return job.status == "succeeded" and not has_steps and bool({"-h", "--help"} & set(arguments))
