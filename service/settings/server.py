"""The server's settings."""

from pathlib import Path

from pydantic import Field, SecretStr, field_validator

from service.settings.base import LogSettings


class ServerSettings(LogSettings):
    data_dir: Path = Field(
        default=Path("~/.local/share/lockstep"),
        description="Folder for git mirrors, and for the SQLite database when no URL is set.",
    )
    database_url: SecretStr | None = Field(
        default=None,
        description="Postgres, as `postgresql://USER:PASSWORD@HOST/NAME`. Unset: SQLite.",
    )
    host: str = Field(default="127.0.0.1", description="Address to listen on.")
    port: int = Field(
        default=8000, ge=0, le=65535, description="Port to listen on; 0 picks a free one."
    )
    public_url: str | None = Field(
        default=None,
        pattern=r"^https?://[^\s<>()]+$",
        description="Address at which users and GitHub reach the server. Unset: no links to it.",
    )
    webhook_secret: SecretStr | None = Field(
        default=None,
        description="Signs GitHub's deliveries. Without it or an App, `/webhook` refuses them all.",
    )
    github_token: SecretStr | None = Field(
        default=None,
        description="Token that posts comments and commit statuses, for a server with no App.",
    )
    github_app_id: int | None = Field(
        default=None,
        description="An App made by hand. One made at `/setup/github` needs no setting.",
    )
    github_app_key: SecretStr | None = Field(
        default=None, description="That App's private key, in PEM form."
    )
    github_client_id: str | None = Field(
        default=None,
        description="Client id of that App, or of an OAuth app, to sign people in with GitHub.",
    )
    github_client_secret: SecretStr | None = Field(
        default=None, description="That client's secret."
    )
    github_url: str = Field(
        default="https://github.com",
        pattern=r"^https?://\S+$",
        description="GitHub's web address; set it for Enterprise Server.",
    )
    alert_webhook_url: SecretStr | None = Field(
        default=None,
        description="Gets one JSON POST for each alert about the main branch. Slack's incoming "
        "webhooks take it.",
    )
    main_backlog: int = Field(
        default=20,
        ge=1,
        description="Main-branch builds that may wait. Past it, one build spans all new commits.",
    )
    lease_seconds: float = Field(
        default=30,
        ge=1,
        le=3600,
        description="Silence after which a runner's job, or a server's task, goes to another.",
    )
    max_attempts: int = Field(
        default=3, ge=1, description="Times a job is tried when its runner fails or disappears."
    )
    unplaced_seconds: float = Field(
        default=24 * 3600,
        gt=0,
        description="How long a job that no runner can take waits before it is given up.",
    )
    poll_seconds: float = Field(
        default=60, gt=0, description="Interval between looks at a repository added with `--poll`."
    )
    task_threads: int = Field(
        default=8, ge=2, le=64, description="Threads that plan builds and publish reports."
    )
    requests_per_minute: int = Field(
        default=6000,
        ge=0,
        description="For each token, or each address without one; 0 for no limit. Runners and "
        "webhooks are never limited.",
    )
    trusted_proxies: str = Field(
        default="127.0.0.1,::1",
        description="Addresses or networks, separated by commas, whose `X-Forwarded-For` and "
        "`X-Forwarded-Proto` are believed.",
    )
    drain_seconds: int = Field(
        default=0,
        ge=0,
        le=3600,
        description="How long a stopping server goes on answering, with `/ready` at 503, so that "
        "a load balancer can notice.",
    )
    keep_logs_days: float = Field(
        default=90, ge=0, description="A job's log is deleted this long after it ends; 0 for never."
    )
    keep_artifacts_days: float = Field(
        default=90, ge=0, description="The same for its files. Results are never deleted."
    )

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @field_validator("public_url", "github_url")
    @classmethod
    def _without_final_slash(cls, url: str | None) -> str | None:
        return url and url.rstrip("/")
