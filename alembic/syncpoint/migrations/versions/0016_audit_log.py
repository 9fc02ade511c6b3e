"""Actions that belong to no project, and a project's switch for links."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("projects", sa.Column("share_links", sa.Boolean, nullable=False, server_default=sa.false()))
    with op.batch_alter_table("actions") as actions:
        actions.alter_column("project_id", existing_type=sa.Integer, nullable=True)
