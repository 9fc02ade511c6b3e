"""Jobs, what they ran, and what they found."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from syncpoint.store.clock import now
from syncpoint.store.tables.base import Base
from syncpoint.store.tables.projects import ProjectRow


class SourceRow(Base):
    __tablename__ = "sources"

    # The hash of the tree's contents.
    id: Mapped[str] = mapped_column(primary_key=True)
    files: Mapped[int]
    unpacked_bytes: Mapped[int]
    archive: Mapped[bytes] = mapped_column(deferred=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    # When it was last uploaded, or named by a job.
    used_at: Mapped[datetime | None] = mapped_column(default=now)


class DataFileRow(Base):
    __tablename__ = "data_files"

    # The SHA-256 of its content.
    id: Mapped[str] = mapped_column(primary_key=True)
    size: Mapped[int] = mapped_column(BigInteger)
    # Whose chunks are its content. Two uploads of one file may run at once.
    upload: Mapped[str]
    # When it was last uploaded, or named by a job.
    used_at: Mapped[datetime] = mapped_column(default=now)


class DataChunkRow(Base):
    __tablename__ = "data_chunks"

    upload: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    # Last, since SQLite reads through it to reach any later column.
    content: Mapped[bytes]


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("project_id", "idempotency_key"),
        Index(None, "status", "number"),
        Index(None, "project_id", "number"),
        Index(None, "worker", "started_at"),
    )

    # The order of arrival. The id is random, so that one job's URL gives away no other's.
    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    idempotency_key: Mapped[str | None]
    kind: Mapped[str]
    # The id of the job that this one was derived from.
    parent: Mapped[str | None] = mapped_column(index=True)
    spec: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    benchmarks: Mapped[list[str]]
    branch: Mapped[str]
    commit: Mapped[str | None]
    commit_time: Mapped[datetime]
    # Whom the job says it is for, and whose password or token sent it.
    submitter: Mapped[str | None]
    submitted_by: Mapped[str | None]
    # The name of the schedule that submitted it.
    schedule: Mapped[str | None]
    wanted_device: Mapped[str | None]
    wanted_worker: Mapped[str | None]
    is_background: Mapped[bool] = mapped_column(default=False)
    # The first of the jobs that one submission made, if it named several devices.
    fan_out: Mapped[str | None] = mapped_column(index=True)
    # Whether it was uploaded with its results.
    measured_elsewhere: Mapped[bool] = mapped_column(default=False)
    # A suite's `found`, `new` and `removed`.
    discovery: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)

    verdict: Mapped[str | None]
    outputs: Mapped[str | None]
    unmeasured_changes: Mapped[list[str] | None]
    status: Mapped[str]
    error: Mapped[str | None]
    cancel_requested: Mapped[bool] = mapped_column(default=False)
    cancelled_by: Mapped[str | None]
    attempt: Mapped[int] = mapped_column(default=0)
    workers_lost: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    worker_id: Mapped[str | None]
    device: Mapped[str | None]
    done: Mapped[int] = mapped_column(default=0)
    total: Mapped[int]
    activity: Mapped[str] = mapped_column(default="")
    output: Mapped[str] = mapped_column(default="", deferred=True)

    created_at: Mapped[datetime]
    # When it joined the queue or, once it runs, when its worker last reported.
    touched_at: Mapped[datetime]
    # Set by the sweeper when the lease has run out, and cleared by the worker's next report.
    is_silent: Mapped[bool] = mapped_column(default=False)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    project: Mapped[ProjectRow] = relationship(lazy="joined", innerjoin=True)


IS_UNFINISHED = JobRow.status.in_(("queued", "running"))


class JobNamesRow(Base):
    """A list of benchmarks' names, which a project's jobs share. Two writers may each store the same one."""

    __tablename__ = "job_names"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    # Of the text, which may be too long to index.
    digest: Mapped[bytes] = mapped_column(index=True)
    # Case-folded, with one name to a line.
    text: Mapped[str]


class JobIndexRow(Base):
    """What a job is searched by. A search reads every row, and a job's own is ten times as wide."""

    __tablename__ = "job_index"

    number: Mapped[int] = mapped_column(ForeignKey("jobs.number", ondelete="CASCADE"), primary_key=True)
    names_id: Mapped[int]
    # Case-folded.
    commit: Mapped[str | None]
    branch: Mapped[str]
    pull_request: Mapped[int | None] = mapped_column(index=True)
    submitter: Mapped[str | None]
    submitted_by: Mapped[str | None]
    # The words of the device that ran it, or else of the one that it asks for.
    device: Mapped[str]
    created_at: Mapped[datetime]


class ResultRow(Base):
    __tablename__ = "results"
    __table_args__ = (UniqueConstraint("job_id", "position"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    position: Mapped[int]
    # Set for a tracked result, even one that failed before its series had any point.
    series_id: Mapped[str | None] = mapped_column(index=True)
    # The few fields that queries read or change. See store/results.py.
    document: Mapped[dict[str, Any]]
    # A row from before results were packed has these two, all the rest in `document`, and nothing below.
    samples: Mapped[dict[str, Any]] = mapped_column(deferred=True, default=dict)
    diagnosis: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    # Apart from each other, since most readers need only the first.
    packed_document: Mapped[bytes | None] = mapped_column(deferred=True)
    packed_diagnosis: Mapped[bytes | None] = mapped_column(deferred=True)
    packed_samples: Mapped[bytes | None] = mapped_column(deferred=True)


class ArtifactRow(Base):
    """A large document that belongs to a result and may expire, such as its timeline."""

    __tablename__ = "artifacts"

    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    # JSON, through zlib.
    compressed: Mapped[bytes]


class ScheduleRow(Base):
    __tablename__ = "schedules"
    __table_args__ = (UniqueConstraint("project_id", "name"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    name: Mapped[str]
    # The job that is repeated.
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"))
    # What each run asks for in place of the job's own device.
    device: Mapped[str | None]
    every: Mapped[str]
    next_at: Mapped[datetime]
    last_job_id: Mapped[str | None]
    created_by: Mapped[str]
    # While this is set, it submits nothing.
    stopped_because: Mapped[str | None]

    project: Mapped[ProjectRow] = relationship(lazy="joined", innerjoin=True)
