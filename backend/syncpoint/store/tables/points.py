"""A trend has a point for each commit, and a point has runs."""

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, ForeignKey, Index, UniqueConstraint, false, select, text
from sqlalchemy.orm import Mapped, mapped_column

from syncpoint.store.tables.base import Base
from syncpoint.store.tables.imports import HIDDEN_STATES, ImportRow

_IS_IMPORTED = text("import_id IS NOT NULL")
_imports = ImportRow.__table__.alias("hidden_imports")
HIDDEN_IMPORTS = select(_imports.c.id).where(_imports.c.state.in_(HIDDEN_STATES))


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
    # The import that added a run, or all of a point's runs.
    import_id: Mapped[int | None]


def is_counted(table: type[_Measurement]) -> ColumnElement[bool]:
    """Leaves out the runs or points of an import that is undone, or not yet stored completely."""
    return table.import_id.is_(None) | table.import_id.not_in(HIDDEN_IMPORTS)


class RunRow(_Measurement, Base):
    __tablename__ = "runs"
    __table_args__ = (
        Index(None, "import_id", "trend_id", sqlite_where=_IS_IMPORTED, postgresql_where=_IS_IMPORTED),
    )

    # See store/point_keys.py. It comes first in the primary key, so that one commit's results for
    # thousands of series touch only a few pages of the index.
    point_key: Mapped[str] = mapped_column("place", key="point_key", primary_key=True)
    trend_id: Mapped[int] = mapped_column(ForeignKey("trends.id"), primary_key=True, index=True)
    # The job's id, or a hash of what was imported. The same for each metric of one run.
    key: Mapped[str] = mapped_column(primary_key=True)
    # It is the old name's, at a point that both names of a join had. It counts only where no other run does.
    superseded: Mapped[bool] = mapped_column(default=False, server_default=false())


class PointRow(_Measurement, Base):
    """The median of a commit's runs. It has the job and the environment of the median run."""

    __tablename__ = "points"
    __table_args__ = (UniqueConstraint("point_key", "trend_id"), Index(None, "trend_id", "time"))

    id: Mapped[int] = mapped_column(primary_key=True)
    trend_id: Mapped[int] = mapped_column(ForeignKey("trends.id"))
    point_key: Mapped[str] = mapped_column("place", key="point_key")
    runs: Mapped[int]
