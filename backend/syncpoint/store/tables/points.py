"""A trend has a point for each commit, and a point has runs."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from syncpoint.store.tables.base import Base


class EnvironmentRow(Base):
    __tablename__ = "environments"

    # The hash of the facts.
    id: Mapped[str] = mapped_column(primary_key=True)
    facts: Mapped[dict[str, Any]]


class _Measurement:
    commit: Mapped[str | None]
    time: Mapped[datetime]
    value: Mapped[float]
    low: Mapped[float | None]
    high: Mapped[float | None]
    # Separated by spaces.
    flags: Mapped[str]
    environment_id: Mapped[str | None]
    job_id: Mapped[str | None]
    excluded: Mapped[bool]


class RunRow(_Measurement, Base):
    __tablename__ = "runs"

    # See store/point_keys.py. It comes first in the primary key, so that one commit's results for
    # thousands of series touch only a few pages of the index.
    point_key: Mapped[str] = mapped_column("place", key="point_key", primary_key=True)
    trend_id: Mapped[int] = mapped_column(ForeignKey("trends.id"), primary_key=True, index=True)
    # The job's id, or a hash of what was imported. The same for each metric of one run.
    key: Mapped[str] = mapped_column(primary_key=True)


class PointRow(_Measurement, Base):
    """The median of a commit's runs. It has the job and the environment of the median run."""

    __tablename__ = "points"
    __table_args__ = (UniqueConstraint("point_key", "trend_id"), Index(None, "trend_id", "time"))

    id: Mapped[int] = mapped_column(primary_key=True)
    trend_id: Mapped[int] = mapped_column(ForeignKey("trends.id"))
    point_key: Mapped[str] = mapped_column("place", key="point_key")
    runs: Mapped[int]
