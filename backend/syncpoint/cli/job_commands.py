"""Commands that run a job. Exit status: 0 succeeded, 1 failed or cancelled, 2 could not be run."""

import json
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from syncpoint.cli.common import CommandError, device_options, needs, python_option
from syncpoint.cli.terminal import print_job, progress_line
from syncpoint.contract.job import Job
from syncpoint.contract.parsing import InvalidJobError, parse_job
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.timeline import Timeline
from syncpoint.report import perfetto
from syncpoint.report.units import plural
from syncpoint.settings import Settings

if TYPE_CHECKING:
    from syncpoint.cli.client import Client

_POLL_SECONDS = 0.2

_job_file = click.argument("file", metavar="JOB.json", type=click.File("rb"))
_as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print the job document, with its raw samples."
)
_traces = click.option(
    "--traces",
    metavar="DIR",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    help="Save each result's trace in this folder, for Perfetto.",
)


@click.command()
@_job_file
@_as_json
@_traces
def submit(file: IO[bytes], as_json: bool, traces: Path | None) -> None:
    """Send a job to a server and print its results. Ctrl-C cancels it."""
    spec = _read(file)
    with _client() as client:
        job = client.submit(spec)
        click.echo(f"{client.url}/jobs/{job.id}", err=True)
        _follow(client, job)
        job = client.job(job.id, samples=as_json)
        _save_traces(traces, job, lambda position: client.trace(job.id, position))
        _finish(job, as_json)


@click.command()
@_job_file
@_as_json
@_traces
@device_options
@python_option
def measure(
    file: IO[bytes], as_json: bool, traces: Path | None, gpu: int | None, cpu: bool, python: Path | None
) -> None:
    """Measure a job on this machine, with no server."""
    spec = _read(file)
    timelines: dict[int, Timeline] = {}
    keep = timelines.__setitem__ if traces else lambda position, timeline: None
    with needs("worker"), progress_line() as show:
        from syncpoint.runner import devices, local

        job = local.run(spec, devices.choose(gpu, cpu), python, show, _interruption(), keep)
    _save_traces(traces, job, lambda position: json.dumps(perfetto.trace(timelines[position])).encode())
    _finish(job, as_json)


@click.command()
@click.argument("job_id")
def cancel(job_id: str) -> None:
    """Cancel a queued or running job."""
    with _client() as client:
        job = client.cancel(job_id)
    click.echo(f"Job {job.id}: {job.status if job.finished else 'cancelling'}")


def _follow(client: "Client", job: Job) -> None:
    interrupted, cancelling = _interruption(), False

    def on_silence() -> None:
        if interrupted.is_set():
            raise CommandError(f"The server is not answering. To cancel later: syncpoint cancel {job.id}")
        show(job.progress.model_copy(update={"message": "The server is not answering; still trying"}))

    with progress_line() as show:
        client.on_silence = on_silence
        while not job.finished:
            show(job.progress)
            time.sleep(_POLL_SECONDS)
            if interrupted.is_set() and not cancelling:
                client.cancel(job.id)
                cancelling = True
            job = client.job(job.id, samples=False, diagnosis=False)


def _save_traces(folder: Path | None, job: Job, trace_of: Callable[[int], bytes]) -> None:
    """A folder that cannot be written must not cost the user the results."""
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


def _read(file: IO[bytes]) -> JobSpec:
    try:
        return parse_job(file.read())
    except InvalidJobError as error:
        problems = "".join(f"\n  {field.field}: {field.message}" for field in error.fields)
        raise CommandError(f"{file.name} is not a valid job:{problems}") from error


@contextmanager
def _client() -> Iterator["Client"]:
    from syncpoint.cli.client import Client, ClientError

    settings = Settings.from_environment()
    if not settings.token:
        raise CommandError("Set SYNCPOINT_TOKEN to a token. The server prints one in its login URL.")
    try:
        yield Client(settings.url, settings.token)
    except ClientError as error:
        raise CommandError(str(error)) from error


def _interruption() -> threading.Event:
    """Set by the first Ctrl-C or SIGTERM. A second one ends the command at once."""
    interrupted, numbers = threading.Event(), (signal.SIGINT, signal.SIGTERM)

    def handle(*_: object) -> None:
        interrupted.set()
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

    for number in numbers:
        signal.signal(number, handle)
    return interrupted


def _finish(job: Job, as_json: bool) -> None:
    if as_json:
        click.echo(job.model_dump_json())
    else:
        print_job(job)
    sys.exit(0 if job.status == "succeeded" else 1)
