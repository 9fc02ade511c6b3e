"""Whether a job was uploaded with its results."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    column = sa.Column("measured_elsewhere", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("jobs", column)
