"""Reaching a server, and staying with a job until it ends."""

import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from syncpoint.cli.common import CommandError, read_settings
from syncpoint.cli.terminal import progress_line
from syncpoint.contract.job import Progress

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


def follow(client: "Client", job_ids: Sequence[str], queue_seconds: float = math.inf) -> dict[str, str]:
    """Until all have ended. Ctrl-C cancels them, and a job that waits longer than `queue_seconds` is too.

    Returns what each job of that last kind was waiting for.
    """
    interrupted, cancelling, began = interruption(), False, time.monotonic()
    progress, given_up = Progress(done=0, total=0, message=""), {}

    def on_silence() -> None:
        if interrupted.is_set():
            commands = "; ".join(f"syncpoint cancel {job_id}" for job_id in job_ids)
            raise CommandError(f"The server is not answering. To cancel later: {commands}")
        show(progress.model_copy(update={"message": "The server is not answering; still trying"}))

    with progress_line() as show:
        client.on_silence = on_silence
        for job_id in job_ids:
            queued_since = began
            while not (job := client.summary(job_id)).finished:
                show(progress := job.progress)
                if job.status != "queued":
                    queued_since = time.monotonic()
                elif time.monotonic() > queued_since + queue_seconds:
                    client.cancel(job_id)
                    given_up[job_id] = f"No worker took the job in {queue_seconds:g} s. {progress.message}."
                if interrupted.is_set() and not cancelling:
                    for each in job_ids:
                        client.cancel(each)
                    cancelling = True
                time.sleep(_POLL_SECONDS)
    return given_up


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
