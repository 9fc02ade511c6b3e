"""Stores and reads a job's results, and their artifacts."""

import zlib
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Select, delete, func, select
from sqlalchemy.orm import Session, undefer

from syncpoint.contract.benchmark import Case
from syncpoint.contract.result import Result
from syncpoint.store import job_history, packing
from syncpoint.store.returning import returning
from syncpoint.store.tables import ArtifactRow, JobRow, ResultRow

# These stay plain JSON, so that they can be read and changed without unpacking the rest.
_PLAIN_FIELDS = ("benchmark", "series", "error", "error_kind")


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
        document={name: document.pop(name) for name in _PLAIN_FIELDS},
        packed_document=packing.pack_json(document),
        packed_diagnosis=diagnosis and packing.pack_json(diagnosis),
        packed_samples=packing.pack_samples(samples),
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


def rows(with_samples: bool = False, with_diagnosis: bool = False) -> Select[ResultRow]:
    """Selects results, with the columns that `unpack` needs for the same arguments."""
    columns: list[Any] = [ResultRow.packed_document]
    columns += [ResultRow.samples, ResultRow.packed_samples] if with_samples else []
    columns += [ResultRow.diagnosis, ResultRow.packed_diagnosis] if with_diagnosis else []
    return select(ResultRow).options(*map(undefer, columns))


def unpack(row: ResultRow, with_samples: bool = False, with_diagnosis: bool = False) -> Result:
    document = _unpacked(row.packed_document, {}) | row.document
    document["diagnosis"] = _unpacked(row.packed_diagnosis, row.diagnosis) if with_diagnosis else None
    result = Result.model_validate(document)
    if with_samples:
        samples = packing.unpack_samples(row.packed_samples) if row.packed_samples else row.samples
        for name, metric in result.metrics.items():
            metric.samples = samples[name]
    return result


def _unpacked(packed: bytes | None, plain: Any) -> Any:
    return packing.unpack_json(packed) if packed else plain


def count(session: Session, job_id: str) -> int:
    return session.scalars(select(func.count()).where(ResultRow.job_id == job_id)).one()


def position_in_series(session: Session, job_id: str, series_id: str) -> int | None:
    is_it = (ResultRow.job_id == job_id, ResultRow.series_id == series_id)
    return session.scalar(select(func.min(ResultRow.position)).where(*is_it))


def artifact(session: Session, job_id: str, position: int, name: str) -> bytes | None:
    """Its JSON, unless the result has no such artifact or it has expired."""
    compressed = session.scalar(_artifact(job_id, position, name))
    return zlib.decompress(compressed) if compressed else None


def has_artifact(session: Session, job_id: str, position: int, name: str) -> bool:
    return bool(session.scalar(select(_artifact(job_id, position, name).exists())))


def _artifact(job_id: str, position: int, name: str) -> Select[bytes]:
    is_it = (ResultRow.job_id == job_id, ResultRow.position == position, ArtifactRow.name == name)
    return select(ArtifactRow.compressed).join(ResultRow).where(*is_it)
