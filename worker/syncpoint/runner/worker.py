"""A worker that is pinned to one device, and takes jobs until it is told to stop."""

import contextlib
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

from sqlalchemy.exc import SQLAlchemyError

from syncpoint.jobs import attempts, workers
from syncpoint.jobs.broker import Broker
from syncpoint.runner import self_check
from syncpoint.runner.attempt import Attempt
from syncpoint.runner.executor import Executor
from syncpoint.runner.listener import listening
from syncpoint.runner.observer import StoppedError
from syncpoint.settings import Settings
from syncpoint.store.database import Database
from syncpoint.store.schema import is_current

_log = logging.getLogger(__name__)

# For a job whose message was lost, or went to a worker that it does not suit.
_LOOK_SECONDS = 1
# Half the usual lease, so that a frozen worker's locks are gone before its job is wanted back.
_LONGEST_PAUSE_SECONDS = 15
_RECHECK_SECONDS = 5
_OTHER_VERSION = "a server of this version to migrate the database"


class Worker:
    def __init__(self, settings: Settings, executor: Executor, name: str) -> None:
        settings.make_folders()
        self._database = Database(settings.database_url, _LONGEST_PAUSE_SECONDS)
        self._broker, self._executor = Broker(settings.broker_url), executor
        self._identity = workers.Identity(name, executor.device.name)
        # Plain flags, since a signal's handler could interrupt the holder of an event's lock.
        self._is_draining = self._is_aborting = False
        self._woken, self._idle = threading.Event(), threading.Event()
        self._waiting_for = ""
        self._problem: str | None = None

    def run(self, stop_with_stdin: bool) -> None:
        """SIGTERM lets the running job finish. SIGINT puts it back in the queue."""
        signal.signal(signal.SIGTERM, lambda *_: self._stop(abort=False))
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._stop(abort=True))
        if stop_with_stdin:
            threading.Thread(target=self._stop_at_end_of_input, daemon=True).start()
        with contextlib.closing(self._executor), contextlib.suppress(StoppedError):
            self._executor.prepare(self._check)
            while not self._sign_in():
                self._woken.wait(_LOOK_SECONDS / 2)
                self._check()
            with listening(self._broker, self._identity.id, self._wake), self._showing_alive():
                _log.info("Worker ready on %s, as %s", self._identity.device, self._identity.name)
                self._take_jobs()

    def _stop(self, abort: bool) -> None:
        self._is_draining = True
        self._is_aborting |= abort

    def _stop_at_end_of_input(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        self._stop(abort=True)

    def _check(self) -> None:
        if self._is_draining:
            raise StoppedError

    def _wake(self) -> None:
        self._idle.wait()
        self._woken.set()

    def _sign_in(self) -> bool:
        with self._riding_out_outages():
            if self._has_our_schema():
                workers.seen(self._database, self._identity)
                return True
        return False

    def _take_jobs(self) -> None:
        try:
            while not self._is_draining:
                self._woken.clear()
                if claim := self._claim():
                    self._idle.clear()
                    _log.info("job %s: started, attempt %s", claim.job_id, claim.attempt)
                    attempt = Attempt(self._database, claim, lambda: self._is_aborting)
                    self._wait_until_mended(attempt.run(self._executor))
                else:
                    self._idle.set()
                    self._woken.wait(_LOOK_SECONDS)
        finally:
            self._idle.set()

    def _wait_until_mended(self, problem: str | None) -> None:
        """A worker that fails every job at once would otherwise take them all."""
        while self._show(problem):
            deadline = time.monotonic() + _RECHECK_SECONDS
            while time.monotonic() < deadline:
                self._check()
                time.sleep(0.2)
            problem = self_check.problem(self._executor, self._check)

    def _show(self, problem: str | None) -> bool:
        """Returns whether there is one."""
        was_broken, self._problem = bool(self._problem), problem
        if bool(problem) != was_broken:
            _log.warning("This worker %s", f"cannot measure: {problem}" if problem else "can measure again")
            self._pulse()
        return bool(problem)

    def _claim(self) -> attempts.Claim | None:
        with self._riding_out_outages():
            # An upgrade may have passed this host by.
            while (job_id := attempts.oldest_for(self._database, self._identity)) and self._has_our_schema():
                if claim := attempts.claim(self._database, job_id, self._identity):
                    self._waiting_for = ""
                    return claim
        return None

    def _has_our_schema(self) -> bool:
        if not (is_ours := is_current(self._database)):
            self._wait_for(_OTHER_VERSION)
        return is_ours

    @contextlib.contextmanager
    def _riding_out_outages(self) -> Iterator[None]:
        try:
            yield
        except SQLAlchemyError as error:
            self._wait_for(f"the database: {getattr(error, 'orig', error)}")

    def _wait_for(self, what: str) -> None:
        if what != self._waiting_for:
            _log.info("Waiting for %s", what)
        self._waiting_for = what

    def _pulse(self) -> None:
        with contextlib.suppress(SQLAlchemyError):
            workers.seen(self._database, self._identity, self._is_draining, self._problem)

    @contextlib.contextmanager
    def _showing_alive(self) -> Iterator[None]:
        gone = threading.Event()

        def pulse() -> None:
            while not gone.wait(workers.PULSE_SECONDS):
                self._pulse()
            with contextlib.suppress(SQLAlchemyError):
                workers.sign_out(self._database, self._identity)

        thread = threading.Thread(target=pulse, daemon=True)
        thread.start()
        try:
            yield
        finally:
            gone.set()
            thread.join()
