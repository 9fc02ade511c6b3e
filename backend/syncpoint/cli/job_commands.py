"""Commands that run a job. Exit status: 0 succeeded, 1 failed or cancelled, 2 could not be run."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

import click

from syncpoint.cli.common import CommandError, device_options, needs
from syncpoint.cli.terminal import print_job, progress_line
from syncpoint.contract.job import Job
from syncpoint.contract.parsing import InvalidJobError, parse_job
from syncpoint.contract.spec import JobSpec
from syncpoint.settings import Settings

if TYPE_CHECKING:
    from syncpoint.cli.client import Client

_POLL_SECONDS = 0.2

_job_file = click.argument("file", metavar="JOB.json", type=click.File("rb"))
_as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print the job document, with its raw samples."
)


@click.command()
@_job_file
@_as_json
def submit(file: IO[bytes], as_json: bool) -> None:
    """Send a job to a server and print its results. Ctrl-C cancels it."""
    spec = _read(file)
    with _client() as client:
        job = client.submit(spec)
        click.echo(f"{client.url}/jobs/{job.id}", err=True)
        job = _follow(client, job)
        _finish(client.job(job.id) if as_json else job, as_json)


@click.command()
@_job_file
@_as_json
@device_options
def measure(file: IO[bytes], as_json: bool, gpu: int | None, cpu: bool) -> None:
    """Measure a job on this machine, with no server."""
    spec = _read(file)
    with needs("worker"), progress_line() as show:
        from syncpoint.runner import devices, local

        job = local.run(spec, devices.choose(gpu, cpu), show, _interruption())
    _finish(job, as_json)


@click.command()
@click.argument("job_id")
def cancel(job_id: str) -> None:
    """Cancel a queued or running job."""
    with _client() as client:
        job = client.cancel(job_id)
    click.echo(f"Job {job.id}: {job.status if job.finished else 'cancelling'}")


def _follow(client: "Client", job: Job) -> Job:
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
            job = client.job(job.id, samples=False)
    return job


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
