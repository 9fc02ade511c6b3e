"""Adds a job's results to their series' histories, and removes them when the job is run again."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from syncpoint.contract.benchmark import Case
from syncpoint.contract.findings import KINDS
from syncpoint.contract.history import ELSEWHERE
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.result import Result
from syncpoint.report.environment import machine_facts
from syncpoint.store import former_names, point_keys, points, projects, series
from syncpoint.store.tables import JobRow, ResultRow, RunRow, SeriesRow, TrendRow, now

# A series counts as failing after this many failures, since a single one may be chance.
FAILURES_IN_A_ROW = 2

# Findings and notes that cast doubt on a point's figures.
_FLAGS = (*(name for name, kind in KINDS.items() if kind.casts_doubt), "unsettled", "noisy")
_MOST_FAILURES_COUNTED = 20
# The job id and the error of each failure, newest first.
_Failures = list[tuple[str | None, str | None]]


def series_key(session: Session, job: JobRow, case: Case, result: Result) -> series.SeriesKey:
    """Locks the project, so that the benchmark is not renamed before the result is stored."""
    projects.lock(session, job.project_id)
    key = series.SeriesKey(
        project_id=job.project_id,
        benchmark=case.benchmark.name,
        params=case.params,
        options=case.benchmark.options() | (ELSEWHERE if job.measured_elsewhere else {}),
        env=case.benchmark.env,
        branch=job.branch,
        device=result.device,
        kind="gpu" if result.device_type == "cuda" else "cpu",
        schedule=job.schedule,
    )
    return former_names.BenchmarkNames(session, job.project_id).current(key, job.benchmarks)


def add(session: Session, job: JobRow, key: series.SeriesKey, result: Result) -> None:
    """Adds the result's metrics as runs, or counts its failure. The result's row must already be stored."""
    if result.is_skipped:
        return
    failed = _latest_failures(session, key.id) if result.error else []
    if not result.error:
        _add_runs(session, job, key, result)
        _clear_load_failures(session, key)
    elif len(failed) >= FAILURES_IN_A_ROW:
        # The dashboard lists trends, so a benchmark that has never worked needs one.
        series.ensure(session, [key], {(key.id, "wall"): series.Scale("seconds", "lower")}, job.submitter)
    _store_failures(session, key.id, failed)


def _add_runs(session: Session, job: JobRow, key: series.SeriesKey, result: Result) -> None:
    scales = {
        (key.id, name): series.Scale(METRICS[name].unit, METRICS[name].direction) for name in result.metrics
    }
    trends = series.ensure(session, [key], scales, job.submitter)
    environment_id = points.environment_id(session, machine_facts(result.environment))
    point_key = _point_key(session, job)
    runs = [
        points.NewRun(
            trends[key.id, name],
            point_key,
            job.id,
            job.commit,
            job.created_at if job.schedule else job.commit_time,
            metric.median,
            metric.low,
            metric.high,
            " ".join(flag for flag in _FLAGS if flag in result.kinds),
            environment_id,
            job.id,
        )
        for name, metric in result.metrics.items()
    ]
    points.add(session, [runs])


def _point_key(session: Session, job: JobRow) -> str:
    """Each scheduled run gets its own point, since all of them measure the same commit."""
    if job.schedule or not job.commit:
        return point_keys.of_run(job.id)
    return point_keys.of_commit(session, job.project_id, job.commit)


def _clear_load_failures(session: Session, key: series.SeriesKey) -> None:
    """A benchmark file that Python could not import fails under its own name. Clears that once it loads."""
    if file := key.options.get("file"):
        same = [getattr(SeriesRow, name) == getattr(key, name) for name in ("project_id", "branch", "device")]
        failing = select(SeriesRow).where(SeriesRow.benchmark == file[-200:], SeriesRow.failures > 0, *same)
        for row in session.scalars(failing).all():
            # That it loads on somebody's machine says nothing about the workers, and the other way round.
            if all(row.options.get(name) == key.options.get(name) for name in ELSEWHERE):
                row.failures = 0


def remove(session: Session, job: JobRow, series_ids: list[str]) -> None:
    """Removes the job's runs from these series. The results' rows must already be deleted."""
    projects.lock(session, job.project_id)
    point_key = _point_key(session, job)
    trend_ids = select(TrendRow.id).where(TrendRow.series_id.in_(series_ids))
    points.remove(
        session, RunRow.trend_id.in_(trend_ids), RunRow.point_key == point_key, RunRow.job_id == job.id
    )
    for series_id in series_ids:
        _store_failures(session, series_id, _latest_failures(session, series_id))


def _latest_failures(session: Session, series_id: str) -> _Failures:
    latest = select(ResultRow.job_id, ResultRow.document).where(ResultRow.series_id == series_id)
    failed: _Failures = []
    for job_id, document in session.execute(
        latest.order_by(ResultRow.id.desc()).limit(_MOST_FAILURES_COUNTED)
    ).all():
        if not document["error"] or document.get("error_kind") == "skipped":
            break
        failed.append((job_id, document["error"]))
    return failed


def _store_failures(session: Session, series_id: str, failed: _Failures) -> None:
    failed_job_id, error = failed[0] if failed else (None, None)
    session.execute(
        update(SeriesRow)
        .where(SeriesRow.id == series_id)
        .values(
            failures=len(failed),
            failure=error,
            failed_job_id=failed_job_id,
            failed_at=now() if failed else None,
        )
    )
