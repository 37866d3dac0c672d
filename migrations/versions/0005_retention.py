"""Logs that retention has deleted."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column(
        "attempts", sa.Column("log_expired", sa.Boolean, nullable=False, server_default=sa.false())
    )
