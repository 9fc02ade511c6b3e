"""Tables for alerts, their triage and their bisections."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from syncpoint.store.clock import now
from syncpoint.store.tables.base import Base
from syncpoint.store.tables.history import TrendRow


class AlertRow(Base):
    __tablename__ = "alerts"
    __table_args__ = (Index(None, "project_id", "status", "time"), Index(None, "project_id", "point_key"))

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    trend_id: Mapped[int] = mapped_column(ForeignKey("trends.id"), index=True)
    # Set for metrics that depend on the host, such as a GPU's `wall`. Each host is analysed separately.
    host: Mapped[str | None]
    # The first point of the new level, and the last of the old.
    point_key: Mapped[str] = mapped_column("place", key="point_key")
    commit: Mapped[str | None]
    time: Mapped[datetime]
    job_id: Mapped[str | None]
    previous_point_key: Mapped[str] = mapped_column("previous_place", key="previous_point_key")
    previous_commit: Mapped[str | None]
    previous_time: Mapped[datetime]
    previous_job_id: Mapped[str | None]
    before: Mapped[float]
    after: Mapped[float]

    is_regression: Mapped[bool]
    # `recovered` or `withdrawn`, according to the later points.
    outcome: Mapped[str | None]
    # The first point at the old level again.
    recovered_point_key: Mapped[str | None] = mapped_column("recovered_place", key="recovered_point_key")
    recovered_time: Mapped[datetime | None]
    # The status that a person set. `status` combines it with the outcome.
    triage: Mapped[str | None]
    status: Mapped[str]
    explanation: Mapped[dict[str, Any]]
    confirming_job_id: Mapped[str | None]
    # `running` until that job has been judged.
    confirmation: Mapped[str | None] = mapped_column(index=True)
    confirmation_message: Mapped[str | None]
    # A `BisectionSummary` of the latest one.
    bisection: Mapped[dict[str, Any] | None]
    # The last event to notify about, and since when its notification has been pending.
    event: Mapped[str | None]
    unannounced_since: Mapped[datetime | None] = mapped_column(index=True)
    created_at: Mapped[datetime] = mapped_column(default=now)

    trend: Mapped[TrendRow] = relationship(lazy="joined", innerjoin=True)


class BisectionRow(Base):
    __tablename__ = "bisections"
    __table_args__ = (Index(None, "project_id", "created_at"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    # A `BisectionUpdate`.
    document: Mapped[dict[str, Any]]
    started_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    updated_at: Mapped[datetime] = mapped_column(default=now)


class RemarkRow(Base):
    __tablename__ = "remarks"

    id: Mapped[int] = mapped_column(primary_key=True)
    alert_id: Mapped[int] = mapped_column(ForeignKey("alerts.id"), index=True)
    # None for the service itself.
    author: Mapped[str | None]
    status: Mapped[str | None]
    text: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)


class MuteRow(Base):
    __tablename__ = "mutes"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    benchmark: Mapped[str] = mapped_column(primary_key=True)
