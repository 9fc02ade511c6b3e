"""Runs a job on this machine with no server, database or broker."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from syncpoint.contract.benchmark import Case
from syncpoint.contract.comparison import overall, worst_mismatch
from syncpoint.contract.job import MAIN_BRANCH, Job, Progress, SuiteCase, new_job_id
from syncpoint.contract.result import Result
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.timeline import Timeline
from syncpoint.protocol.device import Device
from syncpoint.runner.confinement import Confinement
from syncpoint.runner.executor import Executor
from syncpoint.runner.job_context import JobError
from syncpoint.runner.observer import Artifacts, InterruptedByUserError, Observer, StoppedError
from syncpoint.runner.printed_output import OutputBuffer
from syncpoint.settings import Settings
from syncpoint.sources.archive import Tree


class _LocalStore:
    """A `SuiteStore` in memory."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self._trees = {tree.describe().id: tree for tree in trees}
        # The job's `found`, `new` and `removed`.
        self.cases: dict[str, list[SuiteCase]] = {}
        self.unmeasured_changes: list[str] | None = None

    def tree(self, source_id: str) -> Tree:
        return self._trees[source_id]

    def data_folder(self, files: Mapping[str, str]) -> Path:
        raise JobError("A suite's data files are on a server. Run it with `syncpoint ci`.")

    def discovered(self, cases: Mapping[str, Sequence[SuiteCase]]) -> None:
        self.cases = {kind: list(listed) for kind, listed in cases.items()}

    def left_unmeasured(self, paths: Sequence[str]) -> None:
        self.unmeasured_changes = list(paths)


def run(
    spec: JobSpec,
    device: Device,
    python: Path | None,
    on_progress: Callable[[Progress], None],
    cancelled: threading.Event,
    on_timeline: Callable[[int, Timeline], None],
    *,
    on_output: Callable[[str], None] | None = None,
    trees: Sequence[Tree] = (),
) -> Job:
    """`on_output` is called with what the benchmark prints, as it arrives. A suite needs `trees`."""
    results: list[Result] = []
    store = _LocalStore(trees)
    printed, started = OutputBuffer(), datetime.now(UTC)

    def check() -> None:
        if cancelled.is_set():
            raise InterruptedByUserError

    def keep(position: int, case: Case, result: Result, artifacts: Artifacts) -> None:
        # A tuning reports its result again after each trial.
        results[position:] = [result]
        if isinstance(timeline := artifacts.get("timeline"), Timeline):
            on_timeline(position, timeline)

    def keep_output(text: str) -> None:
        printed.add(text)
        if on_output:
            on_output(text)

    confinement = Confinement(memory_limit_bytes=Settings.from_environment().memory_limit_bytes)
    with closing(Executor(device, Path.cwd(), python, confinement)) as executor:
        try:
            observer = Observer(check, keep, on_progress, keep_output)
            status, error = executor.run(spec, observer, store if trees else None)
        except StoppedError:
            status, error = "cancelled", None
    if any(result.script and result.script.ending == "interrupted" for result in results):
        status, error = "cancelled", None
    comparisons = [result.comparison for result in results if result.comparison]
    found = store.cases.get("found", [])
    names = [benchmark.name for benchmark in spec.benchmarks] or list(
        dict.fromkeys(one.name for one in found)
    )
    return Job(
        id=new_job_id(),
        kind=spec.kind,
        status=status,
        error=error,
        verdict=overall(one.verdict for one in comparisons),
        outputs=worst_mismatch(result.mismatch for result in results),
        unmeasured_changes=store.unmeasured_changes,
        project=spec.project,
        branch=spec.branch or MAIN_BRANCH,
        commit=spec.commit,
        commit_time=spec.commit_time or started,
        benchmarks=names or (spec.suite.paths if spec.suite else []),
        device=device.name,
        worker=None,
        progress=Progress(done=len(results), total=len(found or spec.cases()), message=""),
        created_at=started,
        started_at=started,
        finished_at=datetime.now(UTC),
        spec=spec.document(),
        output=printed.text(),
        results=results,
        found=found,
        new=store.cases.get("new", []),
        removed=store.cases.get("removed", []),
    )
