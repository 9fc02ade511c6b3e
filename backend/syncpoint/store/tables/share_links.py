"""Links that show one thing to someone with no account."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from syncpoint.store.clock import now
from syncpoint.store.tables.base import Base
from syncpoint.store.tables.projects import ProjectRow


class ShareLinkRow(Base):
    __tablename__ = "share_links"

    id: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), index=True)
    kind: Mapped[str]
    title: Mapped[str]
    # What it shows. These are no foreign keys, so that a link never keeps its subject from being deleted.
    job: Mapped[str | None]
    baseline: Mapped[str | None]
    candidate: Mapped[str | None]
    series: Mapped[str | None]
    metric: Mapped[str | None]
    created_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    expires_at: Mapped[datetime | None]
    revoked_at: Mapped[datetime | None]

    project: Mapped[ProjectRow] = relationship(lazy="joined", innerjoin=True)
