"""Tables for imports, and for the directions that people chose for imported metrics."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from syncpoint.store.clock import now
from syncpoint.store.tables.base import Base

# The runs of an import in one of these states are in the database, and count nowhere.
HIDDEN_STATES = ("storing", "abandoned", "undone")


class ImportRow(Base):
    """A file or a batch of points. Changing its state shows or hides all of its runs at once."""

    __tablename__ = "imports"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), index=True)
    # `storing`, and then `stored` or `abandoned`. An `undone` one is restored to `stored`, or `purged`.
    state: Mapped[str] = mapped_column(index=True)
    source: Mapped[str]
    name: Mapped[str | None]
    format: Mapped[str | None]
    # The hash of the file, and of the commit, branch, device and benchmark that were given for it.
    digest: Mapped[str | None] = mapped_column(index=True)
    units: Mapped[dict[str, Any]] = mapped_column(default=dict)
    date_order: Mapped[str | None]
    added: Mapped[int] = mapped_column(default=0)
    already_there: Mapped[int] = mapped_column(default=0)
    series: Mapped[int] = mapped_column(default=0)
    benchmarks: Mapped[list[str]] = mapped_column(default=list)
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    # When it was last stored, undone or restored.
    changed_at: Mapped[datetime] = mapped_column(default=now)
    # When a server last worked on it. None once its points agree with its state.
    working_at: Mapped[datetime | None] = mapped_column(index=True)
    undone_by: Mapped[str | None]
    replaced_by: Mapped[int | None]
    # By trend id, the units and directions that were overwritten while it was undone.
    scales: Mapped[dict[str, Any]] = mapped_column(default=dict)


IS_UNDER_WAY = ImportRow.working_at.is_not(None)


class ChosenDirectionRow(Base):
    """A trend whose direction a person set. Later imports keep that, whatever their files say."""

    __tablename__ = "chosen_directions"

    trend_id: Mapped[int] = mapped_column(ForeignKey("trends.id", ondelete="CASCADE"), primary_key=True)
