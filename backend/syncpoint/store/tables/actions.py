"""The audit log."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from syncpoint.store.clock import now
from syncpoint.store.tables.base import Base


class ActionRow(Base):
    __tablename__ = "actions"

    id: Mapped[int] = mapped_column(primary_key=True)
    # None for one about users or workers.
    project_id: Mapped[int | None] = mapped_column(ForeignKey("projects.id"), index=True)
    author: Mapped[str]
    kind: Mapped[str]
    benchmark: Mapped[str | None]
    detail: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
