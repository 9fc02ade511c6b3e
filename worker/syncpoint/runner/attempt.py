"""Runs one attempt at a claimed job: stores its progress and results, and notices when it is cancelled."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from sqlalchemy.exc import OperationalError

from syncpoint.contract.benchmark import Case
from syncpoint.contract.job import Progress, Status, SuiteCase
from syncpoint.contract.result import Result
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import attempts
from syncpoint.jobs.attempts import Claim
from syncpoint.protocol.text import storable
from syncpoint.runner import self_check
from syncpoint.runner.data_cache import DataCache, HeldFiles
from syncpoint.runner.executor import Executor
from syncpoint.runner.observer import Artifacts, Observer, StoppedError
from syncpoint.runner.printed_output import OutputBuffer
from syncpoint.sources.archive import Tree
from syncpoint.store import data_files, sources
from syncpoint.store.database import Database

_log = logging.getLogger(__name__)

_REPORT_SECONDS = 0.3
_WORKER_ERROR_KINDS = {"worker", "cuda"}
_RETRY_SECONDS = 600
# Within the time that `syncpoint up` gives a worker to stop.
_RETRY_WHILE_STOPPING_SECONDS = 5
_LAST_TRY = f"That was the last of {attempts.MOST_WORKERS_LOST} tries. Does the benchmark itself cause this?"

Answer = TypeVar("Answer")


class _DisruptedError(Exception):
    """Ends a job early, since it will be run again anyway."""


class Attempt:
    def __init__(
        self,
        database: Database,
        data_cache: DataCache,
        claim: Claim,
        is_stopping: Callable[[], bool],
        needs_trace: bool = True,
    ) -> None:
        self._database, self._claim, self._is_stopping = database, claim, is_stopping
        self._data = HeldFiles(data_cache, self)
        self._progress: Progress | None = None
        self._error_kinds: set[str] = set()
        self._needs_trace, self._lacks_a_trace = needs_trace, False
        self._workers_problem: str | None = None
        self._disruption: Callable[[], str | None] = lambda: None
        self._printed = OutputBuffer()
        self._printed_lock = threading.Lock()
        self._unwanted, self._over = threading.Event(), threading.Event()

    def run(self, executor: Executor) -> str | None:
        """Returns what is wrong with this worker, if the job has shown that something is."""
        # In a thread of its own, so that a slow database never delays a timeout or blocks a pipe.
        reporter = threading.Thread(target=self._report_regularly, daemon=True)
        reporter.start()
        try:
            outcome = self._run_and_store(executor)
        except OperationalError as error:
            # It is not the job's fault, so it is left for a server to queue again.
            outcome = f"given up, since the database is still down: {error.orig}"
        finally:
            self._over.set()
            reporter.join()
            self._data.release()
        _log.info("job %s: %s", self._claim.job_id, outcome)
        return self._workers_problem

    def _run_and_store(self, executor: Executor) -> str:
        try:
            self._disruption = executor.disruption
            status, error = self._measure(executor)
            disruption = self._disruption()
            if disruption or self._may_be_the_workers_fault(error, executor.lost_gpu):
                self._workers_problem = self_check.problem(executor, self.check, self._needs_trace)
        except StoppedError:
            # This cancels a job that is to be cancelled, and leaves alone one that is now another's.
            self._retrying(lambda: attempts.hand_back(self._database, self._claim, self._output()))
            return (
                "stopped, since it is no longer wanted here"
                if self._unwanted.is_set()
                else "back in the queue"
            )
        if problem := self._workers_problem:
            self._retrying(lambda: attempts.give_up(self._database, self._claim, problem))
            return "given up, since this worker cannot measure"
        if disruption and not self._claim.is_last_try:
            self._retrying(lambda: attempts.give_up(self._database, self._claim, disruption))
            return f"back in the queue. {disruption}"
        if disruption and error:
            cause = "" if disruption.rstrip(".") in error else f" {disruption}"
            error = f"{error.rstrip('.')}.{cause} {_LAST_TRY}"
        self._retrying(lambda: attempts.finish(self._database, self._claim, status, error, self._output()))
        return status

    def _may_be_the_workers_fault(self, error: str | None, lost_gpu: bool) -> bool:
        if self._needs_trace and self._lacks_a_trace:
            return True
        if not error:
            return False
        # With no kind, it was a baseline or the worker's own code that failed.
        has_no_kind = not self._error_kinds
        return has_no_kind or bool(self._error_kinds & _WORKER_ERROR_KINDS) or lost_gpu

    def _measure(self, executor: Executor) -> tuple[Status, str | None]:
        observer = Observer(self.check, self.result, self.progress, self.output)
        try:
            return executor.run(JobSpec.model_validate(self._claim.document), observer, self)
        except (StoppedError, OperationalError):
            raise
        except _DisruptedError:
            return "failed", None
        except Exception as fault:
            if isinstance(fault, OSError):
                # As when its folder goes while it is being made, before anything watches it.
                cause = self_check.describe(fault)
                self._disruption = lambda: cause
            _log.exception("job %s: the worker failed", self._claim.job_id)
            self._error_kinds.clear()
            return "failed", f"The worker failed: {self_check.describe(fault)}"

    def check(self) -> None:
        if self._unwanted.is_set() or self._is_stopping():
            raise StoppedError

    def progress(self, progress: Progress) -> None:
        self._progress = progress

    def output(self, text: str) -> None:
        with self._printed_lock:
            self._printed.add(text)

    def tree(self, source_id: str) -> Tree:
        return self._retrying(lambda: sources.tree(self._database, source_id))

    def data_folder(self, files: Mapping[str, str]) -> Path:
        return self._data.hold(files)

    def data_sizes(self, file_ids: Collection[str]) -> dict[str, int]:
        return self._retrying(lambda: data_files.sizes(self._database, file_ids))

    def data_chunk(self, file_id: str, position: int) -> bytes:
        return self._retrying(lambda: data_files.chunk(self._database, file_id, position))

    def discovered(self, cases: Mapping[str, Sequence[SuiteCase]]) -> None:
        self._retrying(lambda: attempts.add_discovery(self._database, self._claim, cases))

    def left_unmeasured(self, paths: Sequence[str]) -> None:
        self._retrying(lambda: attempts.add_unmeasured_changes(self._database, self._claim, paths))

    def result(self, position: int, case: Case, result: Result, artifacts: Artifacts) -> None:
        if self._disruption() and not self._claim.is_last_try:
            raise _DisruptedError
        self._data.check_unchanged()
        if result.error_kind:
            self._error_kinds.add(result.error_kind)
        self._lacks_a_trace |= result.trace_failed
        if not self._retrying(
            lambda: attempts.add_result(self._database, self._claim, position, case, result, artifacts)
        ):
            self._unwanted.set()

    def _output(self) -> str:
        with self._printed_lock:
            return self._printed.text()

    def _report_regularly(self) -> None:
        reported, was_stored = "", True
        while not self._over.wait(_REPORT_SECONDS):
            output = self._output()
            message = storable(self._progress.message) if self._progress else ""
            try:
                if not attempts.report(
                    self._database, self._claim, message, None if output == reported else output
                ):
                    self._unwanted.set()
                reported, was_stored = output, True
            except Exception as error:
                if was_stored:
                    cause = getattr(error, "orig", error)
                    _log.warning("job %s: could not report progress: %s", self._claim.job_id, cause)
                was_stored = False

    def _retrying(self, use: Callable[[], Answer]) -> Answer:
        """Retries through a restart of the database or a full disk, since a measurement is expensive."""
        began, has_logged = time.monotonic(), False
        while True:
            try:
                return use()
            except OperationalError as error:
                limit = _RETRY_WHILE_STOPPING_SECONDS if self._is_stopping() else _RETRY_SECONDS
                if time.monotonic() > began + limit:
                    raise
                if not has_logged:
                    _log.warning("job %s: waiting for the database: %s", self._claim.job_id, error.orig)
                has_logged = True
                time.sleep(_REPORT_SECONDS)
