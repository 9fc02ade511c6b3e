"""Stores a result, with its points in its series' history."""

import hashlib
import zlib

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.result import Result
from syncpoint.contract.spec import Case
from syncpoint.contract.timeline import Timeline
from syncpoint.store.database import insert_if_new
from syncpoint.store.tables import JobRow, PointRow, ResultRow, SeriesRow, TimelineRow

# Findings and notes that cast doubt on a point's figures.
_FLAGS = ("throttled", "shared_gpu", "unsettled", "noisy")


def add(
    session: Session, job: JobRow, position: int, case: Case, result: Result, timeline: Timeline | None
) -> None:
    is_tracked = job.spec.get("track", True) and not result.error
    series_id = _series_id(session, job, case, result.device) if is_tracked else None
    document = result.model_copy(update={"series": series_id}).model_dump(mode="json")
    samples = {name: metric.pop("samples") for name, metric in document["metrics"].items()}
    diagnosis = document.pop("diagnosis")
    row = ResultRow(job_id=job.id, position=position, document=document, samples=samples, diagnosis=diagnosis)
    session.add(row)
    session.flush()
    if timeline:
        session.add(
            TimelineRow(result_id=row.id, compressed=zlib.compress(timeline.model_dump_json().encode()))
        )
    kinds = [finding.kind for finding in result.findings] + [note.kind for note in result.notes]
    flags = [kind for kind in kinds if kind in _FLAGS]
    session.add_all(
        PointRow(
            series_id=series_id,
            result_id=row.id,
            metric=name,
            commit=job.commit,
            time=job.commit_time,
            value=metric.median,
            low=metric.low,
            high=metric.high,
            flags=flags,
        )
        for name, metric in result.metrics.items()
        if is_tracked
    )


def of_job(
    session: Session, job_id: str, with_samples: bool, with_diagnosis: bool, position: int | None = None
) -> list[Result]:
    query = select(ResultRow).where(ResultRow.job_id == job_id).order_by(ResultRow.position)
    if position is not None:
        query = query.where(ResultRow.position == position)
    if with_samples:
        query = query.options(undefer(ResultRow.samples))
    if with_diagnosis:
        query = query.options(undefer(ResultRow.diagnosis))
    results = []
    for row in session.scalars(query):
        results.append(
            Result.model_validate(row.document | {"diagnosis": row.diagnosis if with_diagnosis else None})
        )
        if with_samples:
            for name, metric in results[-1].metrics.items():
                metric.samples = row.samples[name]
    return results


def timeline(session: Session, job_id: str, position: int) -> Timeline | None:
    compressed = session.scalar(
        select(TimelineRow.compressed)
        .join(ResultRow)
        .where(ResultRow.job_id == job_id, ResultRow.position == position)
    )
    return Timeline.model_validate_json(zlib.decompress(compressed)) if compressed else None


def _series_id(session: Session, job: JobRow, case: Case, device: str) -> str:
    fingerprint = canonical_json([job.project_id, case.identity(), job.branch, device])
    series_id = hashlib.sha256(fingerprint.encode()).hexdigest()[:20]
    insert_if_new(
        session,
        SeriesRow,
        id=series_id,
        project_id=job.project_id,
        benchmark=case.benchmark.name,
        params=case.params,
        options=case.benchmark.options(),
        env=case.benchmark.env,
        branch=job.branch,
        device=device,
    )
    return series_id
