"""The main branch's history, its alerts, and uploads from another CI."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "main_commits",
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("parent", sa.Text, nullable=True),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("committed_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_main_commits_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("repository_id", "position", name="pk_main_commits"),
        sa.UniqueConstraint("repository_id", "commit", name="uq_main_commits_repository_id_commit"),
    )
    op.create_table(
        "releases",
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("tag", sa.Text, nullable=False),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_releases_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("repository_id", "tag", name="pk_releases"),
    )
    op.create_table(
        "tracks",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("imported", sa.Boolean, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_tracks_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_tracks"),
        sa.UniqueConstraint(
            "repository_id", "job", "device", name="uq_tracks_repository_id_job_device"
        ),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "series",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("track_id", sa.Integer, nullable=False),
        sa.Column("slot", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("unit", sa.Text, nullable=False),
        sa.Column("higher_is_better", sa.Boolean, nullable=True),
        sa.Column("threshold", sa.Double, nullable=False),
        sa.Column("renamed_to", sa.Integer, nullable=True),
        sa.ForeignKeyConstraint(
            ["track_id"], ["tracks.id"], name="fk_series_track_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_series"),
        sa.UniqueConstraint("track_id", "slot", name="uq_series_track_id_slot"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "environments",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("environment", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_environments"),
        sa.UniqueConstraint("digest", name="uq_environments_digest"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("track_id", sa.Integer, nullable=False),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("position", sa.Integer, nullable=True),
        sa.Column("span", sa.Integer, nullable=False),
        sa.Column("committed_at", sa.Double, nullable=False),
        sa.Column("environment_id", sa.Integer, nullable=False),
        sa.Column("job_id", sa.Integer, nullable=True),
        sa.Column("examined", sa.Boolean, nullable=False),
        sa.ForeignKeyConstraint(
            ["track_id"], ["tracks.id"], name="fk_runs_track_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sa.UniqueConstraint("track_id", "commit", name="uq_runs_track_id_commit"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_runs_track_id_examined", "runs", ["track_id", "examined"])
    op.create_index("ix_runs_track_id_position_id", "runs", ["track_id", "position", "id"])
    op.create_table(
        "blocks",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("cells", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name="fk_blocks_run_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "number", name="pk_blocks"),
    )
    op.create_table(
        "uploads",
        sa.Column("job_id", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("run", sa.LargeBinary, nullable=True),
        sa.Column("anchor", sa.Text, nullable=True),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_uploads_job_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", name="pk_uploads"),
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("release", sa.Text, nullable=False),
        sa.Column("pull_request", sa.BigInteger, nullable=True),
        sa.Column("webhook_sent", sa.Boolean, nullable=False),
        sa.Column("dismissed_by", sa.Text, nullable=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_alerts_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_alerts"),
        sa.UniqueConstraint("repository_id", "key", name="uq_alerts_repository_id_key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "bisections",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("spec", sa.LargeBinary, nullable=False),
        sa.Column("commits", sa.LargeBinary, nullable=False),
        sa.Column("trusted", sa.Boolean, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("probes", sa.LargeBinary, nullable=False),
        sa.Column("builds", sa.Integer, nullable=False),
        sa.Column("build_id", sa.Integer, nullable=True),
        sa.Column("findings", sa.LargeBinary, nullable=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_bisections_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_bisections"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_bisections_repository_id", "bisections", ["repository_id"])
    op.create_table(
        "steps",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("series_id", sa.Integer, nullable=False),
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("paired", sa.Boolean, nullable=False),
        sa.Column("since", sa.Text, nullable=False),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("unmeasured", sa.Integer, nullable=False),
        sa.Column("before", sa.Double, nullable=True),
        sa.Column("after", sa.Double, nullable=False),
        sa.Column("worse", sa.Boolean, nullable=True),
        sa.Column("recovered", sa.Boolean, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("alert_id", sa.Integer, nullable=True),
        sa.Column("bisection_id", sa.Integer, nullable=True),
        sa.ForeignKeyConstraint(
            ["alert_id"], ["alerts.id"], name="fk_steps_alert_id", ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name="fk_steps_run_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["series_id"], ["series.id"], name="fk_steps_series_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_steps"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_steps_alert_id", "steps", ["alert_id"])
    op.create_index("ix_steps_run_id", "steps", ["run_id"])
    op.create_index("ix_steps_series_id", "steps", ["series_id"])
