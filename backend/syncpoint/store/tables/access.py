"""Tables for users, tokens and logins."""

from datetime import datetime

from sqlalchemy import ForeignKey, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from syncpoint.contract.access import Role
from syncpoint.store.clock import now
from syncpoint.store.tables.base import Base


class UserRow(Base):
    """Users are never deleted or renamed, so that a name on an old job always means the same person."""

    __tablename__ = "users"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[Role] = mapped_column(Text)
    is_disabled: Mapped[bool] = mapped_column(default=False)
    password_hash: Mapped[str | None]
    invitation_digest: Mapped[str | None] = mapped_column(unique=True)
    invited_until: Mapped[datetime | None]
    # Who made the invitation, and so knows its link. None if that was before this was recorded.
    invited_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)


class TokenRow(Base):
    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    name: Mapped[str]
    role: Mapped[Role] = mapped_column(Text)
    # By name, since an admin may make the token before the project's first job.
    project: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    expires_at: Mapped[datetime | None]
    revoked_at: Mapped[datetime | None]
    last_used_at: Mapped[datetime | None]

    user: Mapped[UserRow] = relationship(lazy="joined", innerjoin=True)


class LoginRow(Base):
    __tablename__ = "logins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    # Set if the user logged in with a token. The login then has that token's role, and ends with it.
    token_id: Mapped[int | None] = mapped_column(ForeignKey("tokens.id", ondelete="CASCADE"))
    expires_at: Mapped[datetime]


class LoginAttemptsRow(Base):
    __tablename__ = "login_attempts"

    # The digest of an account's name, or of a client's address.
    key: Mapped[str] = mapped_column(primary_key=True)
    failures: Mapped[int]
    counted_until: Mapped[datetime] = mapped_column(index=True)


class FormPostRow(Base):
    """Records a submitted form, so that a duplicate submission is not processed."""

    __tablename__ = "form_posts"

    # A hash of the form's key, its sender, its address and its fields.
    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[datetime]
    # None while a server is processing it, or if that server stopped.
    answered_at: Mapped[datetime | None]
    encrypted_answer: Mapped[str | None]
