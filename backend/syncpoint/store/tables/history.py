"""A series has a trend for each metric. The trends' points are in points.py."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from syncpoint.store.clock import now
from syncpoint.store.tables.base import Base
from syncpoint.store.tables.projects import ProjectRow


class SeriesRow(Base):
    __tablename__ = "series"
    __table_args__ = (Index(None, "project_id", "benchmark"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    benchmark: Mapped[str]
    params: Mapped[dict[str, Any]]
    options: Mapped[dict[str, Any]]
    env: Mapped[dict[str, Any]]
    branch: Mapped[str]
    device: Mapped[str]
    kind: Mapped[str]
    schedule: Mapped[str | None]
    # Neither database searches or sorts JSON, or folds case beyond ASCII, as the other does.
    search_text: Mapped[str]
    sort_key: Mapped[bytes]
    # How many of its latest results failed in a row.
    failures: Mapped[int] = mapped_column(default=0)
    failure: Mapped[str | None]
    failed_job_id: Mapped[str | None]
    failed_at: Mapped[datetime | None]

    project: Mapped[ProjectRow] = relationship(lazy="joined", innerjoin=True)


class FormerSeriesRow(Base):
    """The id that a series had before a rename or a merge, which links and badges still use."""

    __tablename__ = "former_series"

    id: Mapped[str] = mapped_column(primary_key=True)
    series_id: Mapped[str] = mapped_column(ForeignKey("series.id"), index=True)


class FormerBenchmarkNameRow(Base):
    __tablename__ = "former_benchmark_names"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    # Its current name.
    benchmark: Mapped[str]
    # The new path of its file, by the old one, if that moved too.
    files: Mapped[dict[str, Any]]


class ArchivedBenchmarkRow(Base):
    __tablename__ = "archived_benchmarks"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    benchmark: Mapped[str] = mapped_column(primary_key=True)


# For a query that has the series.
IS_ARCHIVED = (
    select(ArchivedBenchmarkRow.benchmark)
    .where(
        ArchivedBenchmarkRow.project_id == SeriesRow.project_id,
        ArchivedBenchmarkRow.benchmark == SeriesRow.benchmark,
    )
    .exists()
)


class SubmitterRow(Base):
    __tablename__ = "submitters"
    __table_args__ = (Index(None, "project_id", "name"),)

    series_id: Mapped[str] = mapped_column(ForeignKey("series.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))


class TrendRow(Base):
    __tablename__ = "trends"
    __table_args__ = (UniqueConstraint("series_id", "metric"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    series_id: Mapped[str] = mapped_column(ForeignKey("series.id"))
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), index=True)
    metric: Mapped[str]
    unit: Mapped[str | None]
    direction: Mapped[str | None]
    # Whether this metric represents its series in lists.
    is_headline: Mapped[bool]

    # Every write and every analysis increments it. An analysis of an older revision is discarded.
    revision: Mapped[int] = mapped_column(default=0)
    # When to analyse it next: at once after a write, and otherwise when the dashboard's periods move on.
    due_at: Mapped[datetime | None] = mapped_column(index=True)
    changed_at: Mapped[datetime | None] = mapped_column(index=True)

    # As of the last analysis, and without excluded points or those dated in the future.
    points: Mapped[int] = mapped_column(default=0)
    first_time: Mapped[datetime | None]
    latest_value: Mapped[float | None]
    latest_commit: Mapped[str | None]
    latest_time: Mapped[datetime | None]
    overdue_at: Mapped[datetime | None]
    future_points: Mapped[int] = mapped_column(default=0, server_default="0")

    series: Mapped[SeriesRow] = relationship(lazy="joined", innerjoin=True)


class PeriodChangeRow(Base):
    """A trend's change over one of the dashboard's periods, stored so that lists never read points."""

    __tablename__ = "movements"
    __table_args__ = (Index(None, "period", "is_clear"),)

    trend_id: Mapped[int] = mapped_column(ForeignKey("trends.id"), primary_key=True)
    period: Mapped[str] = mapped_column(primary_key=True)
    before: Mapped[float | None]
    after: Mapped[float | None]
    # The logarithm of the ratio, with the sign that makes worse positive.
    worsening: Mapped[float | None]
    is_clear: Mapped[bool]
    sparkline: Mapped[str]


class NoteRow(Base):
    __tablename__ = "notes"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), index=True)
    # None for every benchmark of the project.
    benchmark: Mapped[str | None]
    commit: Mapped[str | None]
    time: Mapped[datetime]
    text: Mapped[str]
    author: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
