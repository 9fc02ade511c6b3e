"""Keeps each job's row of the table that searches read."""

import hashlib

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.store.database import insert_if_new
from syncpoint.store.tables import JobIndexRow, JobNamesRow, JobRow

_COPIED = ("number", "branch", "submitter", "submitted_by", "created_at")
_SOURCE = select(
    *(
        getattr(JobRow, name)
        for name in (*_COPIED, "project_id", "commit", "benchmarks", "device", "wanted_device")
    )
)


def add(session: Session, job_id: str, pull_request: int | None) -> None:
    job = session.execute(_SOURCE.where(JobRow.id == job_id)).one()
    insert_if_new(
        session,
        JobIndexRow,
        **{name: getattr(job, name) for name in _COPIED},
        names_id=_names_id(session, job.project_id, job.benchmarks),
        commit=job.commit and job.commit.casefold(),
        pull_request=pull_request,
        device=device_words(job.device or job.wanted_device or ""),
    )


def refresh(session: Session, job_id: str) -> None:
    """Call it after a change to the job's device or benchmarks."""
    job = session.execute(_SOURCE.where(JobRow.id == job_id)).one()
    if entry := session.get(JobIndexRow, job.number):
        entry.names_id = _names_id(session, job.project_id, job.benchmarks)
        entry.device = device_words(job.device or job.wanted_device or "")


def device_words(name: str) -> str:
    """With a space on either side, so that a search can match whole words: an A10 is no A100."""
    return f" {' '.join(name.casefold().replace('-', ' ').split())} "


def _names_id(session: Session, project_id: int, names: list[str]) -> int:
    # An uploaded suite's names may hold a NUL or half a surrogate pair, which a text column cannot.
    text = "\n".join(dict.fromkeys(names)).casefold().replace("\0", "").encode(errors="replace")
    key = {"project_id": project_id, "digest": hashlib.sha256(text).digest()}
    if (known := session.scalar(select(JobNamesRow.id).filter_by(**key).limit(1))) is not None:
        return known
    session.add(row := JobNamesRow(**key, text=text.decode()))
    session.flush()
    return row.id
