"""Profiles a script. Exit status: 0 succeeded, 1 failed or interrupted, 2 could not be run."""

import sys
from pathlib import Path

import click

from syncpoint.cli import remote_profile
from syncpoint.cli.common import device_options, json_option, needs, one_line, python_option
from syncpoint.cli.job_view import print_job
from syncpoint.cli.polling import interruption
from syncpoint.cli.script_job import TIMEOUT_SECONDS, script_job
from syncpoint.cli.sharing import prepare_sharing, share, sharing_options
from syncpoint.cli.terminal import plain, print_json
from syncpoint.contract.job import Job, Progress
from syncpoint.contract.timeline import Timeline

_WARNING = "Running {} for real, so it may write files. It is stopped once its steps have been measured."


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="SCRIPT")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as for python -m.")
@click.option("--step", metavar="FILE:LINE", help="End a step each time that this line is reached.")
@click.option("--steps", type=int, metavar="N", help="Time this many steps. [default: 200, or 5 s of them]")
@click.option("--name", callback=one_line, help="The benchmark's name. [default: the script's]")
@click.option(
    "--timeout",
    type=float,
    default=TIMEOUT_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="The time limit, start-up included.",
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
    spec = script_job(
        program, is_module, {"args": list(arguments), "step": step, "steps": steps}, name, timeout
    )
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


def _has_only_printed_help(job: Job, arguments: tuple[str, ...]) -> bool:
    has_steps = any(result.script and result.script.step for result in job.results)
    return job.status == "succeeded" and not has_steps and bool({"-h", "--help"} & set(arguments))
