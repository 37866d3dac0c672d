"""Repositories, tokens, builds, the job queue and what jobs leave."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "repositories",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("folded_name", sa.Text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("on_github", sa.Boolean, nullable=False),
        sa.Column("private", sa.Boolean, nullable=False),
        sa.Column("main_branch", sa.Text, nullable=False),
        sa.Column("poll", sa.Boolean, nullable=False),
        sa.Column("allowed_users", sa.LargeBinary, nullable=False),
        sa.Column("allowed_sources", sa.LargeBinary, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_repositories"),
        sa.UniqueConstraint("folded_name", name="uq_repositories_folded_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "approvals",
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("by", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_approvals_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("repository_id", "commit", name="pk_approvals"),
    )
    op.create_table(
        "builds",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("trigger", sa.Text, nullable=False),
        sa.Column("branch", sa.Text, nullable=False),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("pull_request", sa.BigInteger),
        sa.Column("draft", sa.Boolean, nullable=False),
        sa.Column("schedule", sa.Text, nullable=False),
        sa.Column("head", sa.Text, nullable=False),
        sa.Column("base", sa.Text),
        sa.Column("behind", sa.Integer, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("trusted", sa.Boolean, nullable=False),
        sa.Column("on_main", sa.Boolean, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("conclusion", sa.Text, nullable=False),
        sa.Column("error", sa.Text, nullable=False),
        sa.Column("note", sa.Text, nullable=False),
        sa.Column("superseded_by", sa.Text),
        sa.Column("accepted_by", sa.Text),
        sa.Column("accepted_reason", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_builds_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_builds"),
        sa.UniqueConstraint("repository_id", "key", name="uq_builds_repository_id_key"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_builds_repository_id_head", "builds", ["repository_id", "head"])
    op.create_index("ix_builds_repository_id_id", "builds", ["repository_id", "id"])
    op.create_index(
        "ix_builds_repository_id_pull_request", "builds", ["repository_id", "pull_request"]
    )
    op.create_index("ix_builds_repository_id_state", "builds", ["repository_id", "state"])
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("event", sa.LargeBinary),
        sa.Column("due_at", sa.Double),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("error", sa.Text, nullable=False),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_deliveries_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
        sa.UniqueConstraint("key", name="uq_deliveries_key"),
    )
    op.create_index(
        "ix_deliveries_repository_id_due_at_id", "deliveries", ["repository_id", "due_at", "id"]
    )
    op.create_table(
        "publications",
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("remote_id", sa.BigInteger),
        sa.Column("digest", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_publications_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("repository_id", "subject", name="pk_publications"),
    )
    op.create_table(
        "remembered",
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("repository_id", sa.Integer),
        sa.Column("value", sa.LargeBinary),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_remembered_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("key", name="pk_remembered"),
    )
    op.create_table(
        "secrets",
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_secrets_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("repository_id", "name", name="pk_secrets"),
    )
    op.create_table(
        "tasks",
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("repository_id", sa.Integer),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("requests", sa.Integer, nullable=False),
        sa.Column("claim", sa.Text),
        sa.Column("held_until", sa.Double, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("error", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_tasks_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("kind", "key", name="pk_tasks"),
    )
    op.create_index("ix_tasks_due_at", "tasks", ["due_at"])
    op.create_table(
        "tokens",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("repository_id", sa.Integer),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_tokens_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("build_id", sa.Integer, nullable=False),
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("replaced", sa.Boolean, nullable=False),
        sa.Column("spec", sa.LargeBinary, nullable=False),
        sa.Column("rules", sa.LargeBinary, nullable=False),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("base", sa.Text),
        sa.Column("downstream", sa.LargeBinary),
        sa.Column("pins", sa.LargeBinary, nullable=False),
        sa.Column("fresh", sa.Boolean, nullable=False),
        sa.Column("trusted", sa.Boolean, nullable=False),
        sa.Column("needs_approval", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("skip_cause", sa.Text),
        sa.Column("demand", sa.Text, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("exit_status", sa.Integer),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("environment", sa.LargeBinary),
        sa.Column("baseline_id", sa.Integer),
        sa.Column("queued_at", sa.Double),
        sa.Column("unplaced_since", sa.Double),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.ForeignKeyConstraint(
            ["build_id"], ["builds.id"], name="fk_jobs_build_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["repositories.id"], name="fk_jobs_repository_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_jobs_build_id", "jobs", ["build_id"])
    op.create_index("ix_jobs_repository_id_commit", "jobs", ["repository_id", "commit"])
    op.create_index(
        "ix_jobs_state_repository_id_demand_id", "jobs", ["state", "repository_id", "demand", "id"]
    )
    op.create_table(
        "runners",
        sa.Column("token_id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("repository_id", sa.Integer),
        sa.Column("offer", sa.LargeBinary, nullable=False),
        sa.Column("present_until", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["token_id"], ["tokens.id"], name="fk_runners_token_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("token_id", "name", name="pk_runners"),
    )
    op.create_table(
        "attempts",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("job_id", sa.Integer, nullable=False),
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("runner", sa.Text, nullable=False),
        sa.Column("token_digest", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double),
        sa.Column("ending", sa.Text),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("log_size", sa.Integer, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_attempts_job_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_attempts_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_attempts"),
        sa.UniqueConstraint("job_id", "number", name="uq_attempts_job_id_number"),
        sa.UniqueConstraint("token_digest", name="uq_attempts_token_digest"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_attempts_expires_at", "attempts", ["expires_at"])
    op.create_index("ix_attempts_repository_id_id", "attempts", ["repository_id", "id"])
    op.create_table(
        "cases",
        sa.Column("job_id", sa.Integer, nullable=False),
        sa.Column("passed", sa.Integer, nullable=False),
        sa.Column("failed", sa.Integer, nullable=False),
        sa.Column("skipped", sa.Integer, nullable=False),
        sa.Column("flaky", sa.Integer, nullable=False),
        sa.Column("unreadable", sa.LargeBinary, nullable=False),
        sa.Column("cases", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_cases_job_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", name="pk_cases"),
    )
    op.create_table(
        "measurements",
        sa.Column("job_id", sa.Integer, nullable=False),
        sa.Column("measurement", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_measurements_job_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", name="pk_measurements"),
    )
    op.create_table(
        "files",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("attempt_id", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("complete", sa.Boolean, nullable=False),
        sa.ForeignKeyConstraint(
            ["attempt_id"], ["attempts.id"], name="fk_files_attempt_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_files"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_files_attempt_id", "files", ["attempt_id"])
    op.create_table(
        "log_chunks",
        sa.Column("attempt_id", sa.Integer, nullable=False),
        sa.Column("start", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["attempt_id"], ["attempts.id"], name="fk_log_chunks_attempt_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("attempt_id", "start", name="pk_log_chunks"),
    )
    op.create_table(
        "file_chunks",
        sa.Column("file_id", sa.Integer, nullable=False),
        sa.Column("start", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["file_id"], ["files.id"], name="fk_file_chunks_file_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("file_id", "start", name="pk_file_chunks"),
    )
