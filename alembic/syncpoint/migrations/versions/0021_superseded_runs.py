"""Keeps a renamed benchmark's runs at the commits that its new name has too, where they do not count."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("runs", sa.Column("superseded", sa.Boolean, nullable=False, server_default=sa.false()))
