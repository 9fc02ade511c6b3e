"""A Celery worker that is pinned to one device."""

import contextlib
import logging
import os
import platform
import signal
import sys
import threading
from pathlib import Path

from celery.worker import state as celery_state
from sqlalchemy.exc import OperationalError

from syncpoint.jobs import attempts, workers
from syncpoint.jobs.broker import RUN_JOB, Broker
from syncpoint.runner.attempt import Attempt
from syncpoint.runner.devices import Device
from syncpoint.runner.executor import Executor
from syncpoint.runner.observer import StoppedError
from syncpoint.settings import Settings
from syncpoint.store.database import Database
from syncpoint.store.schema import is_current

_log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings, device: Device, python: Path | None) -> None:
        settings.make_folders()
        self._database, self._broker = Database(settings.database_url), Broker(settings.broker_url)
        self._executor = Executor(device, python=python)
        self._name = f"{platform.node()[:150]}:{os.getpid()}"
        self._draining, self._aborting = threading.Event(), threading.Event()

    def run(self, stop_with_stdin: bool) -> None:
        """SIGTERM lets the running job finish. SIGINT puts it back in the queue."""
        signal.signal(signal.SIGTERM, lambda *_: self._stop(abort=False))
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._stop(abort=True))
        if stop_with_stdin:
            threading.Thread(target=self._stop_at_end_of_input, daemon=True).start()
        with contextlib.closing(self._executor), contextlib.suppress(StoppedError):
            self._executor.prepare(self._check)
            self._wait_for_schema()
            self._consume()

    def _stop(self, abort: bool) -> None:
        self._draining.set()
        if abort:
            self._aborting.set()
        celery_state.should_stop = os.EX_OK

    def _stop_at_end_of_input(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        self._stop(abort=True)

    def _check(self) -> None:
        if self._draining.is_set():
            raise StoppedError

    def _wait_for_schema(self) -> None:
        said = ""
        while True:
            try:
                if is_current(self._database):
                    return
                reason = "a server of this version to migrate the database"
            except OperationalError as error:
                reason = f"the database: {error.orig}"
            if reason != said:
                _log.info("Waiting for %s", said := reason)
            self._draining.wait(0.5)
            self._check()

    def _consume(self) -> None:
        app = self._broker.app

        def run_job(job_id: str) -> None:
            self._run_next_job()

        app.task(name=RUN_JOB)(run_job)
        gone = threading.Event()
        pulse = threading.Thread(target=self._show_alive, args=[gone], daemon=True)
        pulse.start()
        _log.info("Worker ready on %s", self._executor.device.name)
        try:
            # The threads pool, because prefork would fork and solo starts another job after SIGTERM.
            app.WorkController(
                hostname=f"syncpoint@{self._name}",
                pool_cls="threads",
                concurrency=1,
                without_gossip=True,
                without_mingle=True,
                without_heartbeat=True,
            ).start()
        finally:
            gone.set()
            pulse.join()

    def _show_alive(self, gone: threading.Event) -> None:
        while True:
            with contextlib.suppress(OperationalError):
                workers.seen(self._database, self._name, self._executor.device.name)
            if gone.wait(workers.PULSE_SECONDS):
                break
        with contextlib.suppress(OperationalError):
            workers.forget(self._database, self._name)

    def _run_next_job(self) -> None:
        if self._draining.is_set():
            return
        if claim := attempts.claim_next(self._database, self._name, self._executor.device.name):
            _log.info("job %s: started", claim.job_id)
            Attempt(self._database, claim, self._aborting).run(self._executor)
