"""Projects."""

from sqlalchemy import false
from sqlalchemy.orm import Mapped, mapped_column

from syncpoint.store.tables.base import Base


class ProjectRow(Base):
    __tablename__ = "projects"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    main_branch: Mapped[str]
    description: Mapped[str | None]
    repository: Mapped[str | None]
    badges: Mapped[bool] = mapped_column(default=False, server_default=false())
    share_links: Mapped[bool] = mapped_column(default=False, server_default=false())
