"""Stores and reads a job's results, and their artifacts."""

import zlib
from collections.abc import Mapping

from pydantic import BaseModel
from sqlalchemy import Select, delete, select
from sqlalchemy.orm import Session, undefer

from syncpoint.contract.benchmark import Case
from syncpoint.contract.result import Result
from syncpoint.store import job_history
from syncpoint.store.returning import returning
from syncpoint.store.tables import ArtifactRow, JobRow, ResultRow


def add(
    session: Session,
    job: JobRow,
    position: int,
    case: Case,
    result: Result,
    artifacts: Mapping[str, BaseModel],
) -> None:
    # The time until somebody pressed Ctrl-C is no figure of the script's.
    is_cut_off = result.script and not result.script.step and result.script.ending == "interrupted"
    is_tracked = job.spec.get("track", True) and not (is_cut_off or case.benchmark.tune)
    series = job_history.series_key(session, job, case, result) if is_tracked else None
    series_id = series.id if series else None
    document = result.model_dump(mode="json")
    document["series"] = None if result.error else series_id
    samples = {name: metric.pop("samples") for name, metric in document["metrics"].items()}
    diagnosis = document.pop("diagnosis")
    row = ResultRow(
        job_id=job.id,
        position=position,
        series_id=series_id,
        document=document,
        samples=samples,
        diagnosis=diagnosis,
    )
    session.add(row)
    session.flush()
    for name, artifact in artifacts.items():
        compressed = zlib.compress(artifact.model_dump_json().encode())
        session.add(ArtifactRow(result_id=row.id, name=name, compressed=compressed))
    if series:
        job_history.add(session, job, series, result)


def remove(session: Session, job: JobRow, position: int | None = None) -> None:
    """One of a job's results, or all."""
    statement = delete(ResultRow).where(ResultRow.job_id == job.id)
    if position is not None:
        statement = statement.where(ResultRow.position == position)
    if series_ids := [one for (one,) in returning(session, statement, ResultRow.series_id) if one]:
        job_history.remove(session, job, series_ids)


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


def artifact(session: Session, job_id: str, position: int, name: str) -> bytes | None:
    """Its JSON, unless the result has no such artifact or it has expired."""
    compressed = session.scalar(_artifact(job_id, position, name))
    return zlib.decompress(compressed) if compressed else None


def has_artifact(session: Session, job_id: str, position: int, name: str) -> bool:
    return bool(session.scalar(select(_artifact(job_id, position, name).exists())))


def _artifact(job_id: str, position: int, name: str) -> Select[bytes]:
    is_it = (ResultRow.job_id == job_id, ResultRow.position == position, ArtifactRow.name == name)
    return select(ArtifactRow.compressed).join(ResultRow).where(*is_it)
