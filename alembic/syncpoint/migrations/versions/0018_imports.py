"""Imports, the runs and points that each added, and the directions that people chose."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    time = sa.DateTime(timezone=True)
    op.create_table(
        "imports",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("project_id", sa.Integer, sa.ForeignKey("projects.id"), nullable=False, index=True),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("format", sa.Text),
        sa.Column("digest", sa.Text, index=True),
        sa.Column("units", sa.JSON, nullable=False),
        sa.Column("date_order", sa.Text),
        sa.Column("added", sa.Integer, nullable=False),
        sa.Column("already_there", sa.Integer, nullable=False),
        sa.Column("series", sa.Integer, nullable=False),
        sa.Column("benchmarks", sa.JSON, nullable=False),
        sa.Column("created_by", sa.Text),
        sa.Column("created_at", time, nullable=False),
        sa.Column("changed_at", time, nullable=False),
        sa.Column("working_at", time, index=True),
        sa.Column("undone_by", sa.Text),
        sa.Column("replaced_by", sa.Integer),
        sa.Column("scales", sa.JSON, nullable=False),
    )
    op.create_table(
        "chosen_directions",
        sa.Column("trend_id", sa.Integer, sa.ForeignKey("trends.id", ondelete="CASCADE"), primary_key=True),
    )
    for table in ("runs", "points"):
        op.add_column(table, sa.Column("import_id", sa.Integer))
    is_imported = sa.text("import_id IS NOT NULL")
    op.create_index(
        "ix_runs_import_id_trend_id",
        "runs",
        ["import_id", "trend_id"],
        sqlite_where=is_imported,
        postgresql_where=is_imported,
    )
