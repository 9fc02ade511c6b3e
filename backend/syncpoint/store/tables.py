"""The tables as the code sees them. Only the migrations create or change them."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


def now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite keeps no zone, and Postgres answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.astimezone(UTC) if value else None

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        str: Text,
        float: Double,
        datetime: UtcDateTime,
        dict[str, Any]: JSON,
        list[str]: JSON,
    }


class ProjectRow(Base):
    __tablename__ = "projects"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    main_branch: Mapped[str]


class TokenRow(Base):
    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(default=now)


class LoginRow(Base):
    __tablename__ = "logins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id", ondelete="CASCADE"))
    expires_at: Mapped[datetime]


class WorkerRow(Base):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    device: Mapped[str]
    seen_at: Mapped[datetime]


class SourceRow(Base):
    __tablename__ = "sources"

    # The hash of the tree's contents.
    id: Mapped[str] = mapped_column(primary_key=True)
    files: Mapped[int]
    unpacked_bytes: Mapped[int]
    archive: Mapped[bytes] = mapped_column(deferred=True)
    created_at: Mapped[datetime] = mapped_column(default=now)


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("project_id", "idempotency_key"),
        Index(None, "status", "number"),
        Index(None, "project_id", "number"),
    )

    # The order of arrival. The id is random, so that one job's URL gives away no other's.
    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    idempotency_key: Mapped[str | None]
    spec: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    benchmarks: Mapped[list[str]]
    branch: Mapped[str]
    commit: Mapped[str | None]
    commit_time: Mapped[datetime]
    wanted_device: Mapped[str | None]
    # A suite's `found`, `new` and `removed`.
    discovery: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)

    verdict: Mapped[str | None]
    status: Mapped[str]
    error: Mapped[str | None]
    cancel_requested: Mapped[bool] = mapped_column(default=False)
    attempt: Mapped[int] = mapped_column(default=0)
    workers_lost: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    device: Mapped[str | None]
    done: Mapped[int] = mapped_column(default=0)
    total: Mapped[int]
    activity: Mapped[str] = mapped_column(default="")
    output: Mapped[str] = mapped_column(default="", deferred=True)

    created_at: Mapped[datetime]
    # When the broker was last told of a queued job, or a running job's worker last reported.
    touched_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    project: Mapped[ProjectRow] = relationship(lazy="joined", innerjoin=True)


class SeriesRow(Base):
    __tablename__ = "series"

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), index=True)
    benchmark: Mapped[str]
    params: Mapped[dict[str, Any]]
    options: Mapped[dict[str, Any]]
    env: Mapped[dict[str, Any]]
    branch: Mapped[str]
    device: Mapped[str]

    project: Mapped[ProjectRow] = relationship(lazy="joined", innerjoin=True)


class ResultRow(Base):
    __tablename__ = "results"
    __table_args__ = (UniqueConstraint("job_id", "position"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    position: Mapped[int]
    document: Mapped[dict[str, Any]]
    # Apart from the document, since these are a hundred times its size and rarely needed.
    samples: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    diagnosis: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)


class TimelineRow(Base):
    __tablename__ = "timelines"

    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), primary_key=True)
    # JSON, through zlib.
    compressed: Mapped[bytes]


class PointRow(Base):
    __tablename__ = "points"
    __table_args__ = (Index(None, "series_id", "metric", "time"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    series_id: Mapped[str] = mapped_column(ForeignKey("series.id"))
    result_id: Mapped[int | None] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), index=True)
    metric: Mapped[str]
    commit: Mapped[str | None]
    time: Mapped[datetime]
    value: Mapped[float]
    low: Mapped[float | None]
    high: Mapped[float | None]
    flags: Mapped[list[str]]
