"""Runs a job on this machine with no server, database or broker."""

import threading
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from syncpoint.contract.comparison import overall, worst_mismatch
from syncpoint.contract.job import MAIN_BRANCH, Job, Progress, new_job_id
from syncpoint.contract.result import Result
from syncpoint.contract.spec import Case, JobSpec
from syncpoint.contract.timeline import Timeline
from syncpoint.protocol.device import Device
from syncpoint.runner.confinement import Confinement
from syncpoint.runner.executor import Executor
from syncpoint.runner.observer import Artifacts, Observer, StoppedError
from syncpoint.runner.printed_output import OutputBuffer
from syncpoint.settings import Settings


def run(
    spec: JobSpec,
    device: Device,
    python: Path | None,
    on_progress: Callable[[Progress], None],
    cancelled: threading.Event,
    on_timeline: Callable[[int, Timeline], None],
    *,
    on_output: Callable[[str], None] | None = None,
) -> Job:
    """`on_output` is called with what the benchmark prints, as it arrives."""
    results: list[Result] = []
    printed, started = OutputBuffer(), datetime.now(UTC)

    def check() -> None:
        if cancelled.is_set():
            raise StoppedError

    def keep(position: int, case: Case, result: Result, artifacts: Artifacts) -> None:
        results.append(result)
        if isinstance(timeline := artifacts.get("timeline"), Timeline):
            on_timeline(position, timeline)

    def keep_output(text: str) -> None:
        printed.add(text)
        if on_output:
            on_output(text)

    confinement = Confinement(memory_limit_bytes=Settings.from_environment().memory_limit_bytes)
    with closing(Executor(device, Path.cwd(), python, confinement)) as executor:
        try:
            status, error = executor.run(spec, Observer(check, keep, on_progress, keep_output))
        except StoppedError:
            status, error = "cancelled", None
    comparisons = [result.comparison for result in results if result.comparison]
    return Job(
        id=new_job_id(),
        kind=spec.kind,
        status=status,
        error=error,
        verdict=overall(one.verdict for one in comparisons),
        outputs=worst_mismatch(one.mismatch for one in comparisons),
        project=spec.project,
        branch=spec.branch or MAIN_BRANCH,
        commit=spec.commit,
        commit_time=spec.commit_time or started,
        benchmarks=[benchmark.name for benchmark in spec.benchmarks],
        device=device.name,
        worker=None,
        progress=Progress(done=len(results), total=len(spec.cases()), message=""),
        created_at=started,
        started_at=started,
        finished_at=datetime.now(UTC),
        spec=spec.document(),
        output=printed.text(),
        results=results,
    )
