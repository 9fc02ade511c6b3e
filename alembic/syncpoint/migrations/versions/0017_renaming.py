"""Former names, archives and deletions of projects and benchmarks."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def _project_id(primary_key: bool = False) -> sa.Column[int]:
    return sa.Column(
        "project_id", sa.Integer, sa.ForeignKey("projects.id"), nullable=False, primary_key=primary_key
    )


def upgrade() -> None:
    op.add_column("projects", sa.Column("archived", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table("former_project_names", sa.Column("name", sa.Text, primary_key=True), _project_id())
    op.create_table(
        "former_benchmark_names",
        _project_id(primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("benchmark", sa.Text, nullable=False),
        sa.Column("files", sa.JSON, nullable=False),
    )
    op.create_table(
        "former_series",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("series_id", sa.Text, sa.ForeignKey("series.id"), nullable=False, index=True),
    )
    op.create_table(
        "archived_benchmarks",
        _project_id(primary_key=True),
        sa.Column("benchmark", sa.Text, primary_key=True),
    )
    op.create_table(
        "deletions",
        sa.Column("id", sa.Text, primary_key=True),
        _project_id(),
        sa.Column("is_project", sa.Boolean, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("contents", sa.JSON, nullable=False),
        sa.Column("deleted_by", sa.Text, nullable=False),
        sa.Column("deleted_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("undo_until", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_index("ix_runs_trend_id", "runs", ["trend_id"])
    op.add_column("trends", sa.Column("first_time", sa.DateTime(timezone=True)))
    op.execute(
        "UPDATE trends SET first_time = "
        "(SELECT min(time) FROM points WHERE points.trend_id = trends.id AND NOT excluded)"
    )
