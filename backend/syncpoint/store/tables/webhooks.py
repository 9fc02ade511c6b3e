"""A project's webhooks, and the messages for them."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from syncpoint.store.clock import now
from syncpoint.store.tables.base import Base

# The state of a message whose webhook is disabled.
FAILED_AS_DISABLED = {"due_at": None, "problem": "Not delivered, because the webhook was disabled."}


class WebhookRow(Base):
    __tablename__ = "webhooks"

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), index=True)
    url: Mapped[str]
    format: Mapped[str]
    all_branches: Mapped[bool]
    secret: Mapped[str]
    # None if it was added before owners were recorded.
    created_by: Mapped[str | None]
    # When its receiver answered 410 Gone, or it was stopped.
    disabled_at: Mapped[datetime | None]
    stopped_because: Mapped[str | None]
    # The receiver asked for no messages before this time.
    paused_until: Mapped[datetime | None]
    created_at: Mapped[datetime] = mapped_column(default=now)


class DeliveryRow(Base):
    __tablename__ = "deliveries"

    id: Mapped[str] = mapped_column(primary_key=True)
    webhook_id: Mapped[str] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"), index=True)
    body: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    # None once it has been delivered or given up.
    due_at: Mapped[datetime | None] = mapped_column(index=True)
    delivered: Mapped[bool] = mapped_column(default=False)
    problem: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
