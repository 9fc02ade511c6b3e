"""Named workers, jobs for one of them or for several devices, and what expiry needs."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    # Its rows say only who is alive, and each worker writes its own again.
    op.drop_table("workers")
    op.create_table(
        "workers",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("id", "name", "host", "device", "version")),
        sa.Column("is_stopping", sa.Boolean, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workers"),
    )
    for name in ("submitted_by", "cancelled_by", "wanted_worker", "worker_id", "fan_out"):
        op.add_column("jobs", sa.Column(name, sa.Text))
    op.create_index("ix_jobs_fan_out", "jobs", ["fan_out"])
    op.add_column("sources", sa.Column("used_at", sa.DateTime(timezone=True)))
    # When each was last used is not known, so all get the full time from now.
    op.execute("UPDATE sources SET used_at = CURRENT_TIMESTAMP")
