"""Commands that run a job. Exit status: 0 succeeded, 1 failed or cancelled, 2 could not be run."""

import json
import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

import click

from syncpoint.ci import CiError, local_suite
from syncpoint.cli.client import Client, connect
from syncpoint.cli.common import CommandError, device_options, json_option, needs, python_option
from syncpoint.cli.job_view import print_job
from syncpoint.cli.polling import follow, interruption
from syncpoint.cli.sharing import (
    check_writable,
    finished_job_in,
    html_option,
    prepare_sharing,
    save_page,
    share,
    sharing_options,
    store,
)
from syncpoint.cli.terminal import device_heading, plain, print_json, progress_line
from syncpoint.contract.job import Job
from syncpoint.contract.parsing import InvalidInputError, parse_job
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.timeline import Timeline
from syncpoint.measure.workloads.checkout import looks_like_benchmarks
from syncpoint.report import perfetto
from syncpoint.report.units import plural
from syncpoint.sources.archive import ArchiveError, Tree

_details = click.option(
    "--details/--no-details",
    default=lambda: not sys.stdout.isatty(),
    help="Print each result of a grid in full, before its table. On by default in a log or a pipe.",
)
_traces = click.option(
    "--traces",
    metavar="DIR",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    help="Save each result's trace in this folder, for Perfetto.",
)


@click.command()
@click.argument("file", metavar="JOB.json", type=click.File("rb"))
@json_option
@_details
@_traces
@html_option
def submit(file: IO[bytes], as_json: bool, details: bool, traces: Path | None, html: Path | None) -> None:
    """Send a job to a server and print its results. Ctrl-C cancels it.

    The file may also be a result that --project could not send, or that --json printed. That is stored as
    it is, and not run again.
    """
    document = file.read()
    wanted = finished_job_in(document) or _parsed(document, file.name)
    check_writable(html)
    client = connect()
    job_ids = client.submit(wanted) if isinstance(wanted, JobSpec) else [store(client, wanted)]
    report_when_finished(client, job_ids, as_json, html, details, traces)


def report_when_finished(
    client: Client,
    job_ids: list[str],
    as_json: bool,
    html: Path | None,
    details: bool = False,
    traces: Path | None = None,
    amend: Callable[[Job], None] = lambda job: None,
) -> NoReturn:
    """Follows the jobs, prints and saves their results, and exits with their status."""
    for job_id in job_ids:
        click.echo(client.page_of(job_id), err=True)
    follow(client, job_ids)
    jobs = [client.job(job_id, samples=as_json) for job_id in job_ids]
    for job in jobs:
        amend(job)
        _save_traces(traces, job, partial(client.trace, job.id))
    _print(jobs, as_json, details)
    if html:
        # A job for several devices has a page for each.
        for job in jobs:
            save_page(html.with_stem(f"{html.stem}-{job.id}") if len(jobs) > 1 else html, client.html(job.id))
    _exit(jobs)


class _Measure(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Recognizes a script, whose own arguments would otherwise be refused as unknown to this command."""
        given = list(args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            scripts = [at for at, word in enumerate(given) if word.endswith(".py") or word == "-m"]
            if scripts and not looks_like_benchmarks(Path(given[scripts[0]])):
                raise _not_a_benchmark(*given[scripts[0] :]) from None
            raise


@click.command(cls=_Measure)
@click.argument("target", metavar="JOB.json | FILE.py[::NAME]")
@json_option
@_details
@_traces
@sharing_options
@device_options
@python_option
def measure(
    target: str,
    as_json: bool,
    details: bool,
    traces: Path | None,
    html: Path | None,
    project: str | None,
    gpu: int | None,
    cpu: bool,
    python: Path | None,
) -> None:
    """Measure a job file, or a file of benchmarks or pytest-benchmark tests, here with no server."""
    spec, trees, file = what_to_measure(target)
    spec = prepare_sharing(spec, html, project, file)
    timelines: dict[int, Timeline] = {}
    keep = timelines.__setitem__ if traces or html or project else lambda position, timeline: None
    with needs("worker"), progress_line() as show:
        from syncpoint.runner import local
        from syncpoint.runner.gpu import usable_device

        job = local.run(spec, usable_device(gpu, cpu), python, show, interruption(), keep, trees=trees)
    _save_traces(traces, job, lambda position: json.dumps(perfetto.trace(timelines[position])).encode())
    _print([job], as_json, details)
    if trees and job.status == "failed" and not job.found and "::" not in target:
        click.echo(_to_profile(target), err=True)
    share(job, timelines, html, project)
    _exit([job])


@click.command()
@click.argument("job_id", required=False)
@click.option("--project", help="Cancel all of this project's unfinished jobs.")
@click.option("--submitter", help="Cancel all unfinished jobs that are for this person, or that they sent.")
def cancel(job_id: str | None, project: str | None, submitter: str | None) -> None:
    """Cancel a queued or running job, or all that fit --project, --submitter or both."""
    if (job_id is None) == (project is None and submitter is None):
        raise click.UsageError("Give either a job's id, or --project, --submitter or both.")
    if job_id is None:
        click.echo(f"Cancelled {plural(connect().cancel_all(project, submitter), 'job')}")
        return
    job = connect().cancel(job_id)
    click.echo(f"Job {job.id}: {job.status if job.finished else 'cancelling'}")


def _save_traces(folder: Path | None, job: Job, trace_of: Callable[[int], bytes]) -> None:
    """Saves each diagnosed result's trace. A failure only prints a warning, so the results still appear."""
    if folder is None:
        return
    positions = [position for position, result in enumerate(job.results) if result.diagnosis]
    try:
        for position in positions:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / perfetto.file_name(job.id, position)).write_bytes(trace_of(position))
    except OSError as error:
        click.echo(f"The traces could not be saved: {error}", err=True)
    else:
        saved = f"Saved {plural(len(positions), 'trace')} in {folder}"
        click.echo(
            saved if positions else "No trace was saved: only a diagnosed GPU result has one.", err=True
        )


def what_to_measure(target: str) -> tuple[JobSpec, list[Tree], Path | None]:
    """Returns the job, its suite's files if it has any, and its own file unless it is standard input."""
    path, _, name = target.partition("::")
    if Path(path).suffix != ".py":
        with click.File("rb").convert(target, None, click.get_current_context()) as file:
            return _parsed(file.read(), file.name), [], None if target == "-" else Path(target)
    if not Path(path).is_file():
        raise CommandError(f"There is no file named {path}.")
    if not (name or looks_like_benchmarks(Path(path))):
        raise _not_a_benchmark(path)
    try:
        spec, tree = local_suite.of_file(Path(path), name)
    except (CiError, ArchiveError, InvalidInputError) as error:
        raise CommandError(str(error)) from error
    return spec, [tree], Path(path)


def _not_a_benchmark(*command: str) -> CommandError:
    return CommandError(
        f"{_to_profile(*command)}\n"
        "`syncpoint measure` takes a job in JSON, pytest-benchmark tests, or @benchmark functions in a file "
        "named bench_*.py or *_bench.py."
    )


def _to_profile(*command: str) -> str:
    return plain(f"To profile a script, run: syncpoint profile {shlex.join(command)}").plain


def _parsed(document: bytes, name: str) -> JobSpec:
    try:
        return parse_job(document)
    except InvalidInputError as error:
        problems = "".join(f"\n  {field.field}: {field.message}" for field in error.fields)
        raise CommandError(f"{name} is not a valid job:{problems}") from error


def _print(jobs: list[Job], as_json: bool, details: bool) -> None:
    for job in jobs:
        if as_json:
            print_json(job)
            continue
        if len(jobs) > 1:
            click.echo(device_heading(job))
        print_job(job, details)


def _exit(jobs: list[Job]) -> NoReturn:
    sys.exit(0 if all(job.status == "succeeded" for job in jobs) else 1)
