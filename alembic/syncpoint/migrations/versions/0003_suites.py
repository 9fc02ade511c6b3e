"""Uploaded trees, and what a job needs to run and compare a suite."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "sources",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("files", sa.Integer(), nullable=False),
        sa.Column("unpacked_bytes", sa.Integer(), nullable=False),
        sa.Column("archive", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sources")),
    )
    op.add_column("jobs", sa.Column("wanted_device", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("discovery", sa.JSON(), nullable=True))
    op.add_column("jobs", sa.Column("verdict", sa.Text(), nullable=True))
