"""Projects, and who may use them."""

from datetime import datetime

from sqlalchemy import (
    ForeignKey,
    false,
    true,
)
from sqlalchemy.orm import Mapped, mapped_column

from syncpoint.store.clock import now
from syncpoint.store.tables.base import Base


class ProjectRow(Base):
    __tablename__ = "projects"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    main_branch: Mapped[str]
    description: Mapped[str | None]
    repository: Mapped[str | None]
    badges: Mapped[bool] = mapped_column(default=False, server_default=false())


class TokenRow(Base):
    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str] = mapped_column(server_default="admin")
    is_admin: Mapped[bool] = mapped_column(server_default=true())
    created_at: Mapped[datetime] = mapped_column(default=now)


class LoginRow(Base):
    __tablename__ = "logins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id", ondelete="CASCADE"))
    expires_at: Mapped[datetime]
