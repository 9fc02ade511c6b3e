"""Users, tokens that belong to them, and a record of triage."""

import itertools
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    earlier = sa.MetaData()
    earlier.reflect(op.get_bind(), only=["tokens", "logins"])
    tokens, logins = (
        op.get_bind().execute(table.select().order_by(*table.primary_key)).all()
        for table in (earlier.tables["tokens"], earlier.tables["logins"])
    )
    op.drop_table("logins")
    op.drop_table("tokens")
    new_users, new_tokens, new_logins = _create_users(), _create_tokens(), _create_logins()

    # Each name that a token had becomes a user.
    names = _user_names([token.name for token in tokens])
    admins = {token.name for token in tokens if token.is_admin}
    user_ids: dict[str, int] = {}
    for token in tokens:
        if token.name not in user_ids:
            user_ids[token.name] = _insert(
                new_users,
                name=names[token.name],
                role="admin" if token.name in admins else "submitter",
                is_disabled=False,
                created_at=token.created_at,
            )
        kept = {"digest": token.digest, "name": token.name, "created_at": token.created_at}
        user_id, role = user_ids[token.name], "admin" if token.is_admin else "submitter"
        token_id = _insert(new_tokens, **kept, user_id=user_id, role=role)
        its = [login._asdict() for login in logins if login.token_id == token.id]
        op.bulk_insert(new_logins, [login | {"token_id": token_id, "user_id": user_id} for login in its])

    op.create_table(
        "login_attempts",
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("counted_until", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_login_attempts"),
    )
    op.create_index("ix_login_attempts_counted_until", "login_attempts", ["counted_until"])
    op.create_table(
        "actions",
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("id", "project_id")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("author", "kind")),
        *(sa.Column(name, sa.Text) for name in ("benchmark", "detail")),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_actions"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_actions_project_id"),
    )
    op.create_index("ix_actions_project_id", "actions", ["project_id"])


def _user_names(token_names: list[str]) -> dict[str, str]:
    """Two that differed stay two users."""
    names: dict[str, str] = {}
    for name in dict.fromkeys(token_names):
        stem = re.sub(r"[^a-z0-9._@+-]+", "-", name.lower()).strip("._@+-")[:56] or "user"
        choices = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        taken = (set(token_names) - {name}) | set(names.values())
        names[name] = next(choice for choice in choices if choice not in taken)
    return names


def _insert(table: sa.Table, **values: Any) -> int:
    return int(op.get_bind().execute(table.insert().values(values).returning(table.c.id)).scalar_one())


def _create_users() -> sa.Table:
    return op.create_table(
        "users",
        sa.Column("id", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "role")),
        sa.Column("is_disabled", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("password_hash", "invitation_digest")),
        sa.Column("invited_until", _TIME),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.UniqueConstraint("name", name="uq_users_name"),
        sa.UniqueConstraint("invitation_digest", name="uq_users_invitation_digest"),
    )


def _create_tokens() -> sa.Table:
    return op.create_table(
        "tokens",
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("id", "user_id")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("digest", "name", "role")),
        sa.Column("project", sa.Text),
        sa.Column("created_at", _TIME, nullable=False),
        *(sa.Column(name, _TIME) for name in ("expires_at", "revoked_at", "last_used_at")),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_tokens_user_id"),
    )


def _create_logins() -> sa.Table:
    return op.create_table(
        "logins",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("user_id", sa.Integer, nullable=False),
        sa.Column("token_id", sa.Integer),
        sa.Column("expires_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_logins"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_logins_user_id"),
        sa.ForeignKeyConstraint(["token_id"], ["tokens.id"], name="fk_logins_token_id", ondelete="CASCADE"),
    )
