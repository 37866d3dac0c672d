"""Builds, their jobs, and each job's attempts.

Rows are locked in that order, and every change to a job but a lease locks its build first.
"""

from enum import StrEnum
from typing import Any

from sqlalchemy import Index, UniqueConstraint, false, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.analysis.environment import Environment
from service.analysis.measurement import Measurement
from service.analysis.report import UNFINISHED, Conclusion, SkipCause, State
from service.protocol.job import JobSpec
from service.protocol.runner import Source
from service.store import database
from service.store.columns import NEVER_REUSE_IDS, AnyText, Big, Id, Now, Packed, Table, owner


class Trigger(StrEnum):
    PUSH = "push"
    PULL_REQUEST = "pull_request"
    TAG = "tag"
    SCHEDULE = "schedule"
    MERGE_QUEUE = "merge_queue"
    MANUAL = "manual"
    UPLOAD = "upload"  # results that another CI sent


class BuildState(StrEnum):
    OPEN = "open"
    FINISHED = "finished"
    CANCELLED = "cancelled"


class Role(StrEnum):
    HEAD = "head"  # a job of the pipeline
    BASE = "base"  # the same job on the base, run on demand
    DRIFT = "drift"  # the same job with pins, to find the dependency that broke it


class Build(Table):
    __tablename__ = "builds"
    __table_args__ = (
        UniqueConstraint("repository_id", "key"),
        Index(None, "repository_id", "base"),
        Index(None, "repository_id", "head"),
        Index(None, "repository_id", "id"),
        Index(None, "repository_id", "pull_request"),
        Index(None, "repository_id", "state"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[Id]
    repository_id: Mapped[int] = owner("repositories")
    key: Mapped[str]  # the same for a repeated request, which therefore builds nothing
    trigger: Mapped[str]
    branch: Mapped[str] = mapped_column(default="")  # or tag; a pull request's own branch
    target: Mapped[str] = mapped_column(default="")  # the branch that it would be merged into
    pull_request: Mapped[Big | None]
    draft: Mapped[bool] = mapped_column(default=False)
    schedule: Mapped[str] = mapped_column(default="")
    head: Mapped[str]
    base: Mapped[str | None]
    behind: Mapped[int] = mapped_column(default=0)  # commits of the target that the base lacks
    subject: Mapped[str] = mapped_column(default="")  # the first line of the head's message
    actor: Mapped[str] = mapped_column(default="")
    trusted: Mapped[bool]
    on_main: Mapped[bool] = mapped_column(default=False)  # only such builds make history
    state: Mapped[str] = mapped_column(default=BuildState.OPEN)
    conclusion: Mapped[Conclusion] = mapped_column(AnyText, default="pending")  # kept for lists
    error: Mapped[str] = mapped_column(default="")  # why it could not be planned
    note: Mapped[str] = mapped_column(default="")  # a sentence for its report
    superseded_by: Mapped[str | None]  # the newer commit
    accepted_by: Mapped[str | None]  # who accepted its regressions
    accepted_reason: Mapped[str] = mapped_column(default="")
    created_at: Mapped[Now]
    finished_at: Mapped[float | None]

    @property
    def is_baseline(self) -> bool:
        """Whether its results may serve other builds."""
        return self.trusted and self.pull_request is None


class Job(Table):
    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "state", "repository_id", "demand", "id"),
        Index(None, "repository_id", "commit"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[Id]
    build_id: Mapped[int] = owner("builds", index=True)
    repository_id: Mapped[int] = owner("repositories")
    label: Mapped[str]
    role: Mapped[str] = mapped_column(default=Role.HEAD)
    replaced: Mapped[bool] = mapped_column(default=False)  # by a re-run
    spec: Mapped[JobSpec] = mapped_column(Packed(JobSpec))
    rules: Mapped[dict[str, Any]] = mapped_column(Packed(Any), default={})  # builds.rules.Rules
    commit: Mapped[str]
    base: Mapped[str | None]  # what a measurement is paired with
    downstream: Mapped[Source | None] = mapped_column(Packed(Source))
    pins: Mapped[dict[str, str]] = mapped_column(Packed(dict[str, str]), default={})
    fresh: Mapped[bool] = mapped_column(default=False)
    trusted: Mapped[bool]
    needs_approval: Mapped[str | None]  # the commit that an approval must name

    state: Mapped[State] = mapped_column(AnyText, default="waiting")
    skip_cause: Mapped[SkipCause | None] = mapped_column(AnyText)
    demand: Mapped[str] = mapped_column(default="")  # see queue.Demand
    attempt: Mapped[int] = mapped_column(default=0)  # the number of the latest
    exit_status: Mapped[int | None]
    message: Mapped[str] = mapped_column(default="")  # why it waits, or ended as it did
    environment: Mapped[Environment | None] = mapped_column(Packed(Environment))
    baseline_id: Mapped[int | None]  # the same job on the base, of this build or another
    queued_at: Mapped[float | None]
    unplaced_since: Mapped[float | None]  # since when no runner could take it
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]

    @property
    def finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def uploaded(self) -> bool:
        """Another CI ran it."""
        return self.spec.kind != "benchmarks" and not self.spec.run


class Attempt(Table):
    __tablename__ = "attempts"
    __table_args__ = (
        UniqueConstraint("job_id", "number"),
        Index(None, "repository_id", "id"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[Id]
    job_id: Mapped[int] = owner("jobs")
    repository_id: Mapped[int] = owner("repositories")
    number: Mapped[int]
    runner: Mapped[str]
    token_digest: Mapped[str] = mapped_column(unique=True)
    expires_at: Mapped[float | None] = mapped_column(index=True)  # None once it has ended
    ending: Mapped[str | None]  # a runner's Ending, or "lost"
    message: Mapped[str] = mapped_column(default="")
    log_size: Mapped[int] = mapped_column(default=0)
    log_expired: Mapped[bool] = mapped_column(server_default=false())  # a notice stands in for it
    started_at: Mapped[Now]
    finished_at: Mapped[float | None]


class StoredMeasurement(Table):
    __tablename__ = "measurements"

    job_id: Mapped[int] = owner("jobs", primary_key=True)
    measurement: Mapped[Measurement] = mapped_column(Packed(Measurement))


def lock(session: Session, build_id: int) -> Build:
    return database.locked(session, Build, build_id)


def with_key(session: Session, repository_id: int, key: str) -> Build | None:
    return session.scalar(select(Build).filter_by(repository_id=repository_id, key=key))


def newest_of_pull(session: Session, repository_id: int, number: int) -> Build | None:
    found = select(Build).filter_by(
        repository_id=repository_id, pull_request=number, trigger=Trigger.PULL_REQUEST
    )
    return session.scalar(found.order_by(Build.id.desc()).limit(1))


def jobs(session: Session, build_id: int, locked: bool = False) -> list[Job]:
    """Those that no re-run has replaced."""
    found = select(Job).where(Job.build_id == build_id, ~Job.replaced).order_by(Job.id)
    if locked:
        found = found.with_for_update(key_share=True).execution_options(populate_existing=True)
    return list(session.scalars(found))
