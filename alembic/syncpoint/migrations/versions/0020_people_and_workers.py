"""Owners of webhooks and invitations, stopped schedules, paused workers, and share links."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("users", sa.Column("invited_by", sa.Text))
    op.add_column("webhooks", sa.Column("created_by", sa.Text))
    op.add_column("webhooks", sa.Column("stopped_because", sa.Text))
    op.add_column("schedules", sa.Column("stopped_because", sa.Text))
    _stop_the_code_of_former_submitters()
    op.add_column("workers", sa.Column("has_stopped", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "worker_pauses",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "paused_by")),
        sa.Column("paused_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_worker_pauses"),
    )
    op.create_table(
        "share_links",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("id", "digest", "kind", "title")),
        sa.Column("project_id", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("job", "baseline", "candidate", "series", "metric")),
        sa.Column("created_by", sa.Text, nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        *(sa.Column(name, _TIME) for name in ("expires_at", "revoked_at")),
        sa.PrimaryKeyConstraint("id", name="pk_share_links"),
        sa.UniqueConstraint("digest", name="uq_share_links_digest"),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name="fk_share_links_project_id", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_share_links_project_id", "share_links", ["project_id"])


def _stop_the_code_of_former_submitters() -> None:
    """Until now, it kept running after they were disabled or made viewers."""
    former = "(SELECT name FROM users WHERE is_disabled OR role = 'viewer')"
    op.execute(
        "UPDATE schedules SET stopped_because = created_by || ' may no longer submit jobs' "
        f"WHERE created_by IN {former}"
    )
    theirs = f"submitted_by IN {former}"
    op.execute(f"UPDATE jobs SET cancel_requested = TRUE WHERE status IN ('queued', 'running') AND {theirs}")
    ending = f"UPDATE jobs SET status = 'cancelled', finished_at = :now WHERE status = 'queued' AND {theirs}"
    op.execute(sa.text(ending).bindparams(sa.bindparam("now", datetime.now(UTC), _TIME)))
