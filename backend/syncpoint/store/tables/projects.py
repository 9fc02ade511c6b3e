"""Projects, their former names, and what was deleted."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, false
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
    archived: Mapped[bool] = mapped_column(default=False, server_default=false())


class FormerProjectNameRow(Base):
    __tablename__ = "former_project_names"

    name: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))


class DeletionRow(Base):
    """A deleted project or benchmark that has not been purged yet. See store/deleted_rows.py."""

    __tablename__ = "deletions"

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    is_project: Mapped[bool]
    # The name that the project or the benchmark had.
    name: Mapped[str]
    # A `Contents`.
    contents: Mapped[dict[str, Any]]
    deleted_by: Mapped[str]
    deleted_at: Mapped[datetime]
    undo_until: Mapped[datetime]
