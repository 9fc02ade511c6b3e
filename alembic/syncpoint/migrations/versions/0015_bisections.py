"""Bisections, and jobs that wait for all others."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("is_background", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("alerts", sa.Column("bisection", sa.JSON))
    op.create_table(
        "bisections",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.Column("document", sa.JSON, nullable=False),
        sa.Column("started_by", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_bisections"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_bisections_project_id"),
    )
    op.create_index("ix_bisections_project_id_created_at", "bisections", ["project_id", "created_at"])
