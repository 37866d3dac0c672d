"""An upload looks for the builds that it is the base of."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_index("ix_builds_repository_id_base", "builds", ["repository_id", "base"])
