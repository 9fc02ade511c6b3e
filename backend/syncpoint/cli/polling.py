"""Polls jobs until they finish, and cancels them on Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from syncpoint.cli.client import Client
from syncpoint.cli.common import CommandError
from syncpoint.cli.terminal import progress_line
from syncpoint.contract.job import Progress

_POLL_SECONDS = 0.2
# A wait for a worker or the server is always logged after this, since it may never end.
_SILENT_SECONDS = 2


def follow(
    client: Client,
    job_ids: Sequence[str],
    queue_seconds: float = math.inf,
    interrupted: threading.Event | None = None,
) -> dict[str, str]:
    """Shows progress until all the jobs have finished. Ctrl-C cancels them.

    A job that is queued for longer than `queue_seconds` is cancelled too. Returns why, by job id.
    A caller that runs one job after another passes its own `interruption()`, and writes its own log.
    """
    has_own_log, interrupted, cancelled = bool(interrupted), interrupted or interruption(), set[str]()
    queued_since = dict.fromkeys(job_ids, time.monotonic())
    progress, timed_out = Progress(done=0, total=0, message=""), {}

    def is_logged() -> bool:
        return not has_own_log or time.monotonic() > min(queued_since.values()) + _SILENT_SECONDS

    def on_retry() -> None:
        if interrupted.is_set():
            commands = "; ".join(f"syncpoint cancel {job_id}" for job_id in job_ids)
            raise CommandError(f"The server is not answering. To cancel later: {commands}")
        show(progress.model_copy(update={"message": "The server is not answering; still trying"}))

    with progress_line(is_logged) as show:
        client.on_retry = on_retry
        while unfinished := [job for job in map(client.summary, queued_since) if not job.finished]:
            queued_since = {
                job.id: queued_since[job.id] if job.status == "queued" else time.monotonic()
                for job in unfinished
            }
            # After a hang-up there is no terminal to write to, and the jobs must still be cancelled.
            with suppress(OSError):
                show(progress := unfinished[0].progress)
            for job in unfinished:
                if time.monotonic() > queued_since[job.id] + queue_seconds:
                    timed_out[job.id] = (
                        f"No worker took the job in {queue_seconds:g} s. {job.progress.message.rstrip('.')}."
                    )
                if (job.id in timed_out or interrupted.is_set()) and job.id not in cancelled:
                    client.cancel(job.id)
                    cancelled.add(job.id)
            time.sleep(_POLL_SECONDS)
    return timed_out


def interruption() -> threading.Event:
    """Returns an event that Ctrl-C, SIGTERM or SIGHUP sets. A second Ctrl-C or SIGTERM exits at once."""
    interrupted, numbers = threading.Event(), (signal.SIGINT, signal.SIGTERM)

    def handle(*_: object) -> None:
        interrupted.set()
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

    for number in numbers:
        signal.signal(number, handle)
    # nohup ignores SIGHUP. A closing terminal may send it twice, so a second one must not exit.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: interrupted.set())
    return interrupted
