"""Gives every kind of job its measuring processes, its remaining time, and a way to report results."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from syncpoint.contract.benchmark import Case, SuiteBenchmark
from syncpoint.contract.comparison import Build
from syncpoint.contract.job import Progress
from syncpoint.contract.result import Result
from syncpoint.contract.suite import Suite
from syncpoint.diagnose.result import build_result
from syncpoint.measure import scratch
from syncpoint.protocol import requests
from syncpoint.protocol.device import Device
from syncpoint.protocol.failures import Failure
from syncpoint.protocol.messages import TorchBuild
from syncpoint.protocol.observations import Observations, Outcome, Phase
from syncpoint.protocol.peaks import Peaks
from syncpoint.protocol.requests import Preload
from syncpoint.protocol.trace import Profile
from syncpoint.report.units import case_label
from syncpoint.runner import cuda_errors
from syncpoint.runner.confinement import Confinement
from syncpoint.runner.gpu import GpuMonitor
from syncpoint.runner.observer import Artifacts, InterruptedByUserError, Observer, SuiteStore
from syncpoint.runner.peaks import PeakStore, distrust
from syncpoint.runner.process.child import Child, ChildError, Limits
from syncpoint.runner.process.pool import ForkServerPool
from syncpoint.runner.process.runtime import Interpreter, Runtime
from syncpoint.runner.process.server import ForkServer, ForkServerError, ForkServerKilledError

_log = logging.getLogger(__name__)

# Indices into any pair of sides.
BASELINE, CANDIDATE = 0, 1

_PROGRESS: dict[Phase, str] = {
    "start": "starting",
    "setup": "running the set-up",
    "warmup": "warming up",
    "wall": "timing single calls",
    "loop": "timing a loop of calls",
    "cooldown": "letting the GPU cool down",
    "gpu": "timing with CUDA events",
    "trace": "tracing kernels",
    "diagnose": "finding where the time goes",
    "teardown": "running the rest of the test",
}
_SCRIPT_PROGRESS: dict[Phase, str] = _PROGRESS | {
    "setup": "looking for its steps",
    "loop": "timing a steady run of steps",
    "wall": "timing single steps",
}
# A comparison measures two sides, and then both again.
_MEASUREMENTS_PER_COMPARISON = 3


class JobError(Exception):
    """The job as a whole cannot run. The message is its error."""


@dataclass
class TreeEnvironment:
    """What installing and building have given a tree."""

    interpreter: Interpreter | None = None
    # The versions that its results record. None marks a package that only the other side has.
    packages: dict[str, str | None] = field(default_factory=dict)
    # Those of the editable packages that its requirements name.
    import_roots: list[str] = field(default_factory=list)
    # On the new side: how the two were built.
    build: Build | None = None
    # On the base: how it was not prepared as the new side was.
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class SuiteTree:
    """An unpacked repository, and its suite's settings."""

    root: Path
    suite: Suite
    environment: TreeEnvironment = field(default_factory=TreeEnvironment)

    @property
    def source(self) -> requests.SourceTree:
        return requests.SourceTree(str(self.root), (*self.suite.import_roots, *self.environment.import_roots))

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.suite.env, self.environment.interpreter)

    @property
    def extensions(self) -> Path:
        """Returns where `torch.utils.cpp_extension.load` builds."""
        return Path(f"{self.root}-extensions")


@dataclass(frozen=True)
class Side:
    """A case to measure, alone or as one side of a comparison, and where its code is."""

    case: Case
    tree: SuiteTree | None = None
    # Why it cannot run, if that is known beforehand.
    failure: Failure | None = None
    # Where a snippet that is compared builds its C++ extensions. A tree has such a folder beside it.
    extensions: Path | None = None
    preload: Preload = field(default_factory=Preload)
    # In a ranking, the number of implementations beyond two. They all share the job's time.
    further_sides: int = 0

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.case.benchmark.env, self.tree.environment.interpreter if self.tree else None)

    @property
    def label(self) -> str:
        return case_label(self.case.benchmark.name, self.case.params)

    def benchmark(self, device: Device) -> requests.Benchmark:
        spec = self.case.benchmark
        code: requests.Code = requests.Snippet(spec.setup, spec.stmt or "")
        if script := spec.script:
            arguments = script.arguments(self.case.params)
            code = requests.Script(
                script.program, arguments, bool(script.module), script.code, script.step, script.steps
            )
        elif self.tree and isinstance(spec, SuiteBenchmark):
            code = requests.SuiteFunction(self.tree.source, spec.file, spec.function)
        elif spec.model:
            code = requests.NamedModel(spec.model, spec.mode, spec.pretrained)
        cold_l2 = spec.l2 == "cold"
        return requests.Benchmark(code, self.case.params, device.type, spec.seed, cold_l2, spec.work())


class Measured(NamedTuple):
    result: Result
    artifacts: Artifacts
    observations: Observations


@dataclass
class JobContext:
    device: Device
    pool: ForkServerPool
    peaks: PeakStore
    confinement: Confinement
    observer: Observer
    store: SuiteStore | None
    # The job's temporary folder.
    folder: Path
    # Where a snippet runs. Without one, each process has an empty temporary folder.
    directory: Path | None
    timeout_seconds: float
    seconds_left: float
    # Waits for the GPU, and keeps it until the job ends. A suite calls it once it has installed and built.
    lock_gpu: Callable[[], None]
    # Counts of results.
    done: int = 0
    total: int = 0
    skipped: int = 0
    errors: list[str] = field(default_factory=list)
    lost_gpu: bool = False
    lost_server: ForkServerKilledError | None = None
    # By the id of each benchmark that may run out of memory: its error, or None once something has fitted.
    _unfit: dict[int, str | None] = field(default_factory=dict)

    def say(self, message: str) -> None:
        self.observer.progress(Progress(done=self.done, total=self.total, message=message))

    def add_result(self, side: Side, result: Result, artifacts: Artifacts) -> None:
        if side.case.benchmark.may_not_fit:
            self._note_what_fits(side, result)
        self.observer.result(self.done, side.case, result, artifacts)
        self.done += 1
        self.skipped += result.is_skipped
        self.errors += [f"{side.label}: {error}" for error in result.failures]

    def _note_what_fits(self, side: Side, result: Result) -> None:
        key = id(side.case.benchmark)
        for one in (result, *result.baselines):
            one.too_large = one.is_out_of_memory
            if one.too_large:
                self._unfit.setdefault(key, f"Nothing fitted in memory. {side.label}: {one.error}")
            elif not one.error:
                self._unfit[key] = None

    def failures(self) -> list[str]:
        """Running out of memory is an answer only beside something that was measured."""
        return [*self.errors, *filter(None, self._unfit.values())]

    @contextlib.contextmanager
    def spending_time(self) -> Iterator[None]:
        """Counts the block's duration against the job's timeout."""
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds_left -= time.monotonic() - started

    def disruption(self) -> str | None:
        if scratch.was_emptied(self.folder):
            return "The worker's temporary folder was emptied during the job."
        return str(self.lost_server) if self.lost_server else None

    def servers(self, runtimes: Sequence[Runtime], *preloads: Preload) -> list[ForkServer]:
        return self.pool.get(runtimes, preloads, self.observer.check, self.seconds_left)

    def server_failed(self, error: ForkServerError) -> Failure:
        """Closes all fork servers, so that the next process starts from a new one."""
        self.pool.close()
        if isinstance(error, ForkServerKilledError):
            self.lost_server = error
        return Failure("worker", str(error))

    @contextlib.contextmanager
    def child(
        self,
        server: ForkServer,
        task: requests.Task,
        tree: SuiteTree | None = None,
        extensions: Path | None = None,
    ) -> Iterator[Child]:
        """Starts a measuring process, which is gone on leaving."""
        with contextlib.ExitStack() as stack:
            if tree:
                directory = tree.root / tree.suite.working_directory
                request = requests.Request(task, str(directory), tree.source, str(tree.extensions))
            else:
                # A pasted script is saved where it runs, so it would be left in the user's folder.
                own_folder = None if _is_pasted_script(task) else self.directory
                # A subfolder, so that a snippet finds it empty and cannot remove the folder's marker.
                account = self.confinement.account
                directory = own_folder or stack.enter_context(account.scratch_folder()) / "work"
                request = requests.Request(
                    task, str(directory), None, str(extensions) if extensions else None
                )
            memory = self.confinement.memory_watch()
            limits = Limits(self.seconds_left, self.timeout_seconds, memory, self.observer.check)
            yield stack.enter_context(Child(server, request, limits).running())

    def measure(self, side: Side, label: str, is_compared: bool) -> Measured:
        """Takes all the metrics and the diagnosis, in a fresh process that has the device to itself."""
        monitor, peaks = None, None
        if side.failure or self.seconds_left <= 0:
            late = f"Not run: the job's timeout of {self.timeout_seconds:g} s had run out."
            outcome = Outcome(failure=side.failure or Failure("timeout", late))
        else:
            try:
                self.say(f"{label}: {_PROGRESS['start']}")
                [server] = self.servers([side.runtime], side.preload)
                outcome, monitor = self._run_measure_task(server, side, label, is_compared)
                self.lost_gpu |= bool(outcome.failure and outcome.failure.is_gpu_lost)
                end = outcome.observations.script_end
                may_go_on = not self.lost_gpu and not (end and end.ending == "interrupted")
                if isinstance(outcome.observations.profile, Profile) and may_go_on:
                    peaks = self._card_peaks(server.torch, side.runtime.interpreter)
            except ForkServerError as error:
                outcome = Outcome(failure=self.server_failed(error))
        self.seconds_left -= outcome.seconds_used
        readings, max_sm_mhz = (monitor.readings, monitor.max_sm_mhz) if monitor else ([], None)
        result, timeline = build_result(side.case, self.device, outcome, readings, max_sm_mhz, peaks)
        if side.tree and side.tree.environment.packages:
            result.environment["packages"] = dict(side.tree.environment.packages)
        return Measured(result, {"timeline": timeline} if timeline else {}, outcome.observations)

    def _card_peaks(self, build: TorchBuild, interpreter: Interpreter | None) -> Peaks | None:
        """Measures them if need be. That follows the timing, so that it cannot heat the card for it."""

        def measure() -> Peaks | None:
            self.say("Measuring the GPU's peaks")
            try:
                # Without the benchmark's variables, which can change what the card does.
                [server] = self.servers([Runtime({}, interpreter)], Preload())
                with GpuMonitor(self.device) as monitor, self.child(server, requests.MeasurePeaks()) as child:
                    peaks = child.result(Peaks)
            except (ChildError, ForkServerError) as error:
                failure = error.failure if isinstance(error, ChildError) else self.server_failed(error)
                _log.warning("The GPU's peaks could not be measured: %s", failure.message)
                return None
            if reason := distrust(monitor.readings):
                _log.warning("The GPU's peaks were discarded, since %s", reason)
                return None
            return peaks

        return self.peaks.get(build, measure)

    def _run_measure_task(
        self, server: ForkServer, side: Side, label: str, is_compared: bool
    ) -> tuple[Outcome, GpuMonitor | None]:
        device, spec = self.device, side.case.benchmark
        monitor = GpuMonitor(device) if device.uuid else None
        heading = f"--- {label}\n" if self.total > 1 or is_compared else ""

        def on_output(text: str) -> None:
            nonlocal heading
            self.observer.output(heading + text)
            heading = ""

        def on_phase(phase: Phase) -> None:
            if monitor:
                monitor.phase = phase
            self.say(f"{label}: {(_SCRIPT_PROGRESS if spec.script else _PROGRESS)[phase]}")

        each = _MEASUREMENTS_PER_COMPARISON + side.further_sides if is_compared else 1
        left = (self.total - self.done) * each
        task = requests.Measure(
            side.benchmark(device), spec.budget, spec.diagnose, is_compared, self.seconds_left, left
        )
        with (
            monitor or contextlib.nullcontext(),
            self.child(server, task, side.tree, side.extensions) as child,
        ):
            child.on_output, child.on_phase = on_output, on_phase
            try:
                outcome = child.finish()
            except InterruptedByUserError:
                if not spec.script:
                    raise
                outcome = child.finish_early()
        if outcome.failure and device.uuid:
            is_at_start = outcome.phase == "start"
            outcome.failure = cuda_errors.explained(outcome.failure, is_at_start, device, server.torch)
        return outcome, monitor


def _is_pasted_script(task: requests.Task) -> bool:
    code = task.benchmark.code if isinstance(task, requests.Measure | requests.Interleave) else None
    return isinstance(code, requests.Script) and code.code is not None
