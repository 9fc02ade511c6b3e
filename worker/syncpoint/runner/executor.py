"""Runs a job's combinations on one device, each in a fresh process."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from syncpoint.contract.job import Progress, Status
from syncpoint.contract.result import Result
from syncpoint.contract.spec import Case, JobSpec
from syncpoint.contract.timeline import Timeline
from syncpoint.measure import descendants
from syncpoint.report.units import case_label
from syncpoint.runner import gpu_lock, results
from syncpoint.runner.deaths import Failure
from syncpoint.runner.devices import Device
from syncpoint.runner.gpu_monitor import GpuMonitor
from syncpoint.runner.launcher import Launcher, LauncherError
from syncpoint.runner.supervision import Outcome, Supervision
from syncpoint.settings import StartupError

_PHASES = {
    "start": "starting",
    "setup": "running the set-up",
    "warmup": "warming up",
    "wall": "timing single calls",
    "loop": "timing a loop of calls",
    "rest": "resting the GPU",
    "gpu": "timing with CUDA events",
    "trace": "tracing kernels",
    "diagnose": "finding where the time goes",
}


class StoppedError(Exception):
    """Raised by an observer's `check` to end a job early."""


class Observer(Protocol):
    def check(self) -> None: ...
    def progress(self, progress: Progress) -> None: ...
    def output(self, text: str) -> None: ...
    def result(self, position: int, case: Case, result: Result, timeline: Timeline | None) -> None: ...


class Executor:
    """Owns every child of this process: it ends those that it does not know."""

    def __init__(self, device: Device, directory: Path | None = None) -> None:
        """Benchmarks run in `directory`; without one, each in an empty temporary folder."""
        self.device, self._directory = device, directory
        self._launchers: dict[frozenset[tuple[str, str]], Launcher] = {}
        descendants.adopt_orphans()

    def prepare(self, check: Callable[[], None]) -> None:
        """Import torch ahead of the first job."""
        try:
            self._launcher({}).wait_until_ready(check)
        except LauncherError as error:
            raise StartupError(str(error)) from error

    def run(self, spec: JobSpec, observer: Observer) -> tuple[Status, str | None]:
        cases, errors = spec.cases(), []

        def wait_for_gpu() -> None:
            observer.progress(
                Progress(done=0, total=len(cases), message="Waiting for another job on this GPU")
            )
            observer.check()
            time.sleep(0.1)

        seconds_left = spec.timeout
        try:
            with gpu_lock.exclusive(self.device, wait_for_gpu):
                for position, case in enumerate(cases):
                    result, timeline, seconds_used = self._run_case(
                        spec, case, position, len(cases), seconds_left, observer
                    )
                    seconds_left -= seconds_used
                    observer.result(position, case, result, timeline)
                    if result.error:
                        errors.append(f"{case_label(result.benchmark, result.params)}: {result.error}")
        finally:
            self._close_launchers(keep={frozenset()})
        if not errors:
            return "succeeded", None
        others = len(errors) - 1
        return "failed", f"{errors[0].rstrip('.')}. And {others} more failed." if others else errors[0]

    def close(self) -> None:
        self._close_launchers(keep=set())

    def _run_case(
        self, spec: JobSpec, case: Case, position: int, total: int, seconds_left: float, observer: Observer
    ) -> tuple[Result, Timeline | None, float]:
        if seconds_left <= 0:
            failure = Failure("timeout", f"Not run: the job's timeout of {spec.timeout:g} s had run out.")
            return *results.build(case, self.device, Outcome(failure=failure)), 0.0
        monitor: GpuMonitor | None = None
        label = case_label(case.benchmark.name, case.params)
        heading = f"--- {label}\n" if total > 1 else ""

        def on_output(text: str) -> None:
            nonlocal heading
            observer.output(heading + text)
            heading = ""

        def on_phase(phase: str) -> None:
            if monitor:
                monitor.phase = phase
            observer.progress(Progress(done=position, total=total, message=f"{label}: {_PHASES[phase]}"))

        on_phase("start")
        with contextlib.ExitStack() as stack:
            directory = self._directory or stack.enter_context(
                tempfile.TemporaryDirectory(prefix="syncpoint-", ignore_cleanup_errors=True)
            )
            request = case.benchmark.model_dump() | {
                "params": case.params,
                "device": self.device.type,
                "directory": str(directory),
                "seconds_left": seconds_left,
                "combinations_left": total - position,
            }
            try:
                launcher = self._launcher(case.benchmark.env)
                launcher.wait_until_ready(observer.check)
                if self.device.uuid:
                    monitor = stack.enter_context(GpuMonitor(self.device.uuid))
                outcome = Supervision(launcher, on_phase, on_output, observer.check).run(
                    request, spec.timeout
                )
            except LauncherError as error:
                self._close_launchers(keep=set())
                outcome = Outcome(failure=Failure("worker", str(error)))
        watched = (monitor.readings, monitor.max_sm_mhz) if monitor else ((), None)
        return *results.build(case, self.device, outcome, *watched), outcome.seconds_used

    def _launcher(self, env: Mapping[str, str]) -> Launcher:
        """Many variables are read as torch is imported, so each `env` has a launcher of its own."""
        key = frozenset(env.items())
        alive = {known for known, launcher in self._launchers.items() if launcher.process.poll() is None}
        self._close_launchers(keep=alive & {key, frozenset()})
        if key not in self._launchers:
            self._launchers[key] = Launcher(self.device, env)
        return self._launchers[key]

    def _close_launchers(self, keep: set[frozenset[tuple[str, str]]]) -> None:
        if closing := self._launchers.keys() - keep:
            for key in closing:
                self._launchers.pop(key).close()
            # A launcher that was killed leaves its descendants to us.
            descendants.end_children(frozenset(launcher.process.pid for launcher in self._launchers.values()))
