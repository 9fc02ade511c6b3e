"""Reaching a server, and staying with a job until it ends."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from syncpoint.cli.common import CommandError, read_settings
from syncpoint.cli.terminal import progress_line
from syncpoint.contract.job import JobSummary

if TYPE_CHECKING:
    from syncpoint.cli.client import Client

_POLL_SECONDS = 0.2


@contextmanager
def connected(is_unattended: bool = False) -> Iterator["Client"]:
    from syncpoint.cli.client import Client, ClientError

    settings = read_settings()
    if not settings.token:
        raise CommandError("Set SYNCPOINT_TOKEN to a token. The server prints one in its login URL.")
    try:
        yield Client(settings.url, settings.token, is_unattended)
    except ClientError as error:
        raise CommandError(str(error)) from error


def follow(client: "Client", job: JobSummary, queue_seconds: float = math.inf) -> None:
    """Ctrl-C cancels the job, and so does waiting longer than `queue_seconds` for its start."""
    interrupted, cancelling = interruption(), False
    deadline = time.monotonic() + queue_seconds

    def on_silence() -> None:
        if interrupted.is_set():
            raise CommandError(f"The server is not answering. To cancel later: syncpoint cancel {job.id}")
        show(job.progress.model_copy(update={"message": "The server is not answering; still trying"}))

    with progress_line() as show:
        client.on_silence = on_silence
        while not job.finished:
            show(job.progress)
            time.sleep(_POLL_SECONDS)
            if job.status != "queued":
                deadline = time.monotonic() + queue_seconds
            elif time.monotonic() > deadline:
                client.cancel(job.id)
                raise CommandError(f"No worker took the job in {queue_seconds:g} s. {job.progress.message}.")
            if interrupted.is_set() and not cancelling:
                client.cancel(job.id)
                cancelling = True
            job = client.summary(job.id)


def interruption() -> threading.Event:
    """Set by the first Ctrl-C or SIGTERM. A second one ends the command at once."""
    interrupted, numbers = threading.Event(), (signal.SIGINT, signal.SIGTERM)

    def handle(*_: object) -> None:
        interrupted.set()
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

    for number in numbers:
        signal.signal(number, handle)
    return interrupted
