"""A worker's process: it is pinned to one device, and runs the jobs that Celery brings."""

import contextlib
import dataclasses
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

from sqlalchemy.exc import SQLAlchemyError

from syncpoint.jobs import attempts, dispatch, pauses, workers
from syncpoint.jobs.broker import Broker
from syncpoint.runner.attempt import Attempt
from syncpoint.runner.celery_app import consuming
from syncpoint.runner.data_cache import DataCache
from syncpoint.runner.health import Health
from syncpoint.runner.observer import StoppedError
from syncpoint.settings import Settings, StartupError
from syncpoint.store import network_folders
from syncpoint.store.database import Database
from syncpoint.store.schema import is_current

_log = logging.getLogger(__name__)

_POLL_SECONDS = 1
# Half the usual lease, so that a frozen worker's locks are gone before its job is wanted back.
_LONGEST_PAUSE_SECONDS = 15
_FALLBACK = (
    "job %s: taken by the fallback, since no message came. "
    "Either the server or the broker is down, or SYNCPOINT_BROKER_URL differs from the server's."
)
_OTHER_VERSION = "a server of this version to migrate the database"


class Worker:
    def __init__(self, settings: Settings, name: str, health: Health) -> None:
        settings.make_folders()
        network_folders.warn_of(settings.sqlite_folders)
        self._database = Database(settings.database_url, _LONGEST_PAUSE_SECONDS)
        self._broker, self._health = Broker(settings.broker_url), health
        self._data_cache = DataCache(settings.data_cache_bytes)
        device = health.executor.device
        self._info = workers.WorkerInfo(name, device.name, has_gpu=device.type == "cuda")
        # Plain flags, since a signal's handler could interrupt the holder of an event's lock.
        self._is_draining = self._is_aborting = False
        # Held by whichever thread uses the device: Celery's for a job, the main one for a self-check.
        self._device_lock = threading.Lock()
        self._idle_since, self._misses_messages = time.monotonic(), False
        self._is_paused = False
        self._waiting_for = ""

    def run(self, stop_with_stdin: bool) -> None:
        """SIGTERM lets the running job finish. SIGINT puts it back in the queue."""
        signal.signal(signal.SIGTERM, lambda *_: self._stop(abort=False))
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._stop(abort=True))
        if stop_with_stdin:
            threading.Thread(target=self._stop_at_end_of_input, daemon=True).start()
        try:
            self._start_python()
            self._health.check(self._raise_if_stopping)
            while not self._sign_in():
                time.sleep(_POLL_SECONDS / 2)
                self._raise_if_stopping()
            with self._sending_heartbeats():
                self._wait_until_fixed()
                with consuming(self._broker, self._info, self.run_job, self._on_message):
                    _log.info("Worker ready on %s, as %s", self._info.device, self._info.name)
                    self._supervise()
        except StoppedError:
            pass
        finally:
            self._health.executor.close()

    def run_job(self, job_id: str, is_fallback: bool = False) -> None:
        """Celery's task: claims the job and runs it. If this worker cannot, the server sends it again."""
        if not self._device_lock.acquire(timeout=_POLL_SECONDS):
            return
        try:
            if claim := self._claim(job_id):
                if is_fallback:
                    _log.warning(_FALLBACK, job_id)
                _log.info("job %s: started, attempt %s", job_id, claim.attempt)
                attempt = Attempt(
                    self._database,
                    self._data_cache,
                    claim,
                    lambda: self._is_aborting,
                    self._health.needs_trace,
                )
                if problem := attempt.run(self._health.executor):
                    self._health.record(problem)
                    self._heartbeat()
                self._idle_since = time.monotonic()
        finally:
            self._device_lock.release()

    def _start_python(self) -> None:
        try:
            self._health.executor.prepare(self._raise_if_stopping)
        except StartupError:
            # Where a server can show the cause, it is of more use to stay, as a broken worker.
            with contextlib.suppress(SQLAlchemyError):
                if is_current(self._database):
                    return
            raise

    def _stop(self, abort: bool) -> None:
        self._is_draining = True
        self._is_aborting |= abort

    def _stop_at_end_of_input(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        self._stop(abort=True)

    def _raise_if_stopping(self) -> None:
        if self._is_draining:
            raise StoppedError

    def _on_message(self) -> None:
        self._idle_since = time.monotonic()
        with self._surviving_outages():
            if self._has_our_schema():
                dispatch.record_answer(self._database, self._info)
        if self._misses_messages:
            self._misses_messages = False
            _log.info("Messages from the server arrive again")
            self._heartbeat()

    def _sign_in(self) -> bool:
        with self._surviving_outages():
            if self._has_our_schema():
                workers.seen(self._database, self._info, problem=self._health.problem)
                return True
        return False

    def _supervise(self) -> None:
        """Between Celery's jobs, the main thread watches the GPU and runs the fallback."""
        self._idle_since = time.monotonic()
        while True:
            # A worker that is stopping waits here for its job to end.
            with self._device_lock:
                self._raise_if_stopping()
                if not self._health.problem and self._health.gpu_stopped_responding():
                    self._health.check(self._raise_if_stopping)
                self._wait_until_fixed()
                self._notice_pause()
                job_id = None if self._is_paused else self._overdue_job()
            if job_id:
                self._misses_messages = True
                self._heartbeat()
                self.run_job(job_id, is_fallback=True)
            if not job_id or self._waiting_for:
                time.sleep(_POLL_SECONDS)

    def _notice_pause(self) -> None:
        """The claim enforces a pause. This keeps the silence meanwhile from passing for a broken broker."""
        was_paused = self._is_paused
        with self._surviving_outages():
            self._is_paused = pauses.is_paused(self._database, self._info)
        if self._is_paused != was_paused:
            _log.info("Paused by an admin, so taking no jobs" if self._is_paused else "Resumed")
            self._idle_since = time.monotonic()

    def _overdue_job(self) -> str | None:
        """Once messages are known to be missing, a backlog is worked off with no wait between its jobs."""
        if self._misses_messages or time.monotonic() - self._idle_since >= dispatch.FALLBACK_SECONDS:
            with self._surviving_outages():
                job_id = dispatch.next_job(self._database, self._info, dispatch.FALLBACK_SECONDS)
                return job_id if job_id and self._has_our_schema() else None
        return None

    def _wait_until_fixed(self) -> None:
        if self._health.problem:
            self._health.wait_until_fixed(self._raise_if_stopping, self._heartbeat)
            self._heartbeat()
            self._idle_since = time.monotonic()

    def _claim(self, job_id: str) -> attempts.Claim | None:
        if self._is_draining or self._health.problem or self._health.gpu_stopped_responding():
            return None
        with self._surviving_outages():
            # An upgrade may have passed this host by.
            if self._has_our_schema():
                claim = attempts.claim(self._database, job_id, self._info)
                self._waiting_for = ""
                return claim
        return None

    def _has_our_schema(self) -> bool:
        if not (is_ours := is_current(self._database)):
            self._log_waiting(_OTHER_VERSION)
        return is_ours

    @contextlib.contextmanager
    def _surviving_outages(self) -> Iterator[None]:
        try:
            yield
        except SQLAlchemyError as error:
            self._log_waiting(f"the database: {getattr(error, 'orig', error)}")

    def _log_waiting(self, what: str) -> None:
        if what != self._waiting_for:
            _log.info("Waiting for %s", what)
        self._waiting_for = what

    def _heartbeat(self) -> None:
        # A GPU that did not respond at first has only now given its name.
        self._info = dataclasses.replace(self._info, device=self._health.executor.device.name)
        with contextlib.suppress(SQLAlchemyError):
            workers.seen(
                self._database, self._info, self._is_draining, self._health.problem, self._misses_messages
            )

    @contextlib.contextmanager
    def _sending_heartbeats(self) -> Iterator[None]:
        gone = threading.Event()

        def beat() -> None:
            while not gone.wait(workers.HEARTBEAT_SECONDS):
                self._heartbeat()

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            gone.set()
            thread.join()
            if self._health.problem and not self._is_draining:
                # Nobody stopped it, so it stays on the Workers page, with the cause.
                self._heartbeat()
            else:
                with contextlib.suppress(SQLAlchemyError):
                    workers.sign_out(self._database, self._info)
