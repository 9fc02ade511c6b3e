"""Workers as they last reported, and their pauses."""

from datetime import datetime

from sqlalchemy import false
from sqlalchemy.orm import Mapped, mapped_column

from syncpoint.store.tables.base import Base


class WorkerRow(Base):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    host: Mapped[str]
    device: Mapped[str]
    has_gpu: Mapped[bool]
    version: Mapped[str]
    is_stopping: Mapped[bool]
    # Whether its process has ended in good order. Only a paused worker's row is kept after that.
    has_stopped: Mapped[bool] = mapped_column(default=False, server_default=false())
    # Why it cannot measure, for as long as it cannot.
    problem: Mapped[str | None]
    started_at: Mapped[datetime]
    seen_at: Mapped[datetime]
    # Whether it has taken a job by the fallback, and had no message since.
    misses_messages: Mapped[bool]
    # The job that a server last sent it, until it claims one or answers a later message.
    sent_job_id: Mapped[str | None]
    sent_at: Mapped[datetime | None]


class WorkerPauseRow(Base):
    """Apart from the worker's own row, which lasts only as long as its process."""

    __tablename__ = "worker_pauses"

    name: Mapped[str] = mapped_column(primary_key=True)
    paused_by: Mapped[str]
    paused_at: Mapped[datetime]
