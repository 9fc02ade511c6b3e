"""Runs one job at a time on one device."""

import contextlib
import logging
import time
from collections.abc import Callable
from pathlib import Path

from syncpoint.contract.job import Progress, Status
from syncpoint.contract.spec import JobSpec
from syncpoint.protocol.device import Device
from syncpoint.runner import gpu_lock
from syncpoint.runner.confinement import Confinement
from syncpoint.runner.job_context import JobContext, JobError
from syncpoint.runner.kinds import KINDS
from syncpoint.runner.observer import Observer, SuiteStore
from syncpoint.runner.peaks import PeakStore
from syncpoint.runner.process.pool import ForkServerPool
from syncpoint.runner.process.runtime import Runtime
from syncpoint.runner.process.server import ForkServerError
from syncpoint.settings import StartupError

_log = logging.getLogger(__name__)

_WAITING = "Waiting for another job on this GPU"


class Executor:
    def __init__(
        self,
        device: Device,
        directory: Path | None = None,
        python: Path | None = None,
        confinement: Confinement | None = None,
        lock_folder: Path | None = None,
    ) -> None:
        """Snippets run in `directory` if there is one, and all code under `python`."""
        self.device, self._directory, self._lock_folder = device, directory, lock_folder
        self._confinement = confinement or Confinement()
        self._confinement.account.remove_abandoned_folders()
        self._pool = ForkServerPool(device, python, self._confinement.account)
        self._peaks = PeakStore(device)
        self._running_job: JobContext | None = None
        self._last_disruption: str | None = None
        # Whether a failure in the last job showed that the GPU is out of this process's reach.
        self.lost_gpu = False

    def prepare(self, check: Callable[[], None]) -> None:
        """Imports torch ahead of the first job."""
        try:
            self._pool.get([Runtime()], [], check, 0)
        except ForkServerError as error:
            # Otherwise the next job would wait for this server again.
            self._pool.close()
            raise StartupError(str(error)) from error

    def run(
        self, spec: JobSpec, observer: Observer, store: SuiteStore | None = None
    ) -> tuple[Status, str | None]:
        """Returns the job's status and error. Any thread may call it."""
        has_waited = False

        def wait_for_gpu() -> None:
            nonlocal has_waited
            if not has_waited:
                _log.info(_WAITING)
                observer.progress(Progress(done=0, total=len(spec.cases()), message=_WAITING))
            has_waited = True
            observer.check()
            time.sleep(0.1)

        self.lost_gpu = False
        with contextlib.ExitStack() as stack:
            stack.callback(self._pool.end_job)
            gpu = stack.enter_context(contextlib.ExitStack())

            def lock_gpu() -> None:
                gpu.enter_context(gpu_lock.exclusive(self.device, wait_for_gpu, self._lock_folder))

            if not spec.suite:
                lock_gpu()
            # A suite's sources are unpacked before the benchmark's user is given the folder.
            folder = stack.enter_context(self._confinement.account.scratch_folder(is_given=not spec.suite))
            job = self._running_job = JobContext(
                self.device,
                self._pool,
                self._peaks,
                self._confinement,
                observer,
                store,
                folder,
                self._directory,
                timeout_seconds=spec.timeout,
                seconds_left=spec.timeout,
                lock_gpu=lock_gpu,
            )
            try:
                KINDS[spec.kind](job, spec)
            except JobError as error:
                return "failed", str(error)
            except ForkServerError as error:
                return "failed", job.server_failed(error).message
            finally:
                # Before the folder is removed.
                self._last_disruption, self.lost_gpu = job.disruption(), job.lost_gpu
                self._running_job = None
        if len(errors := job.failures()) > 1:
            return "failed", f"{errors[0].rstrip('.')}. And {len(errors) - 1} more failed."
        return ("failed", errors[0]) if errors else ("succeeded", None)

    def disruption(self) -> str | None:
        """Says whether the running job, or else the last, had its fork server killed or its folder emptied.

        Either can look like another failure, or like a missing baseline, so the job's outcome is not trusted.
        """
        job = self._running_job
        return job.disruption() if job else self._last_disruption

    def close(self) -> None:
        self._pool.close()
