"""Moves a build on. Everything here runs in the caller's transaction, with the build locked."""

import time

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.analysis.report import UNFINISHED, State
from service.builds import drift
from service.builds.rules import Rules
from service.pipeline.plan import readiness
from service.store import queue, repositories, tasks
from service.store.builds import Build, BuildState, Job, Role, Trigger, jobs
from service.store.repositories import Approval


def advance(session: Session, build: Build) -> None:
    """Starts what can start, and closes the build when nothing is left."""
    if build.state != BuildState.CANCELLED:
        while _step(session, build):
            pass
        unfinished = select(Job.id).filter_by(build_id=build.id).where(Job.state.in_(UNFINISHED))
        if session.scalar(unfinished.limit(1)):
            build.state, build.conclusion, build.finished_at = BuildState.OPEN, "pending", None
        elif build.state == BuildState.OPEN:
            build.state, build.finished_at = BuildState.FINISHED, time.time()
    changed(session, build)


def reopen(session: Session, build: Build) -> None:
    """For a build that has been given more to do, even after it was cancelled."""
    build.state = BuildState.OPEN
    advance(session, build)


def cancel(session: Session, build: Build, reason: str) -> None:
    """A runner learns of it at its next heartbeat."""
    if build.state != BuildState.OPEN:
        return
    for job in jobs(session, build.id, locked=True):
        if not job.finished:
            end(job, "cancelled", reason)
    build.state, build.finished_at = BuildState.CANCELLED, time.time()
    changed(session, build)


def end(job: Job, state: State, message: str = "") -> None:
    job.state, job.message, job.finished_at = state, message, time.time()


def changed(session: Session, build: Build, delay: float = 0) -> None:
    """Asks for everything that shows the build to be brought up to date."""
    repository_id = build.repository_id
    if build.trigger != Trigger.MANUAL:
        tasks.request(session, "check", f"{repository_id}/{build.head}", repository_id, delay)
    if build.pull_request and build.trigger != Trigger.MANUAL:
        key = f"{repository_id}/{build.pull_request}"
        tasks.request(session, "comment", key, repository_id, delay)
    if build.schedule:
        tasks.request(session, "issue", f"{repository_id}/{build.schedule}", repository_id, delay)
    if build.state != BuildState.OPEN:
        tasks.request(session, "conclude", build.id, repository_id, delay)
        if build.on_main:
            tasks.hasten(session, "main", repository_id)


def _step(session: Session, build: Build) -> bool:
    """Whether a job ended without running, which may settle those that need it."""
    current = jobs(session, build.id)
    for job in current:
        if job.needs_approval and session.get(Approval, (job.repository_id, job.needs_approval)):
            job.needs_approval = None
    pipeline = {job.label: job for job in current if job.role == Role.HEAD}
    rules = {label: Rules.of(job) for label, job in pipeline.items()}
    found = readiness(
        rules.values(),
        {label: job.state for label, job in pipeline.items()},
        {
            label
            for label, job in pipeline.items()
            if rules[label].is_soft(job.state, job.exit_status)
        },
    )
    for label, reason in found.blocked.items():
        end(pipeline[label], "blocked", reason)
    for label, reason in found.waiting.items():
        pipeline[label].message = reason
    for job in pipeline.values():
        drift.search(session, build, job, current)
    extra = select(Job).filter_by(build_id=build.id, state="waiting").where(Job.role != Role.HEAD)
    ready = [*(pipeline[label] for label in found.ready), *session.scalars(extra)]
    for job in ready:
        _release(session, job)
    return any(job.finished for job in ready)


def _release(session: Session, job: Job) -> None:
    if job.needs_approval:
        job.message = f"waits for /lockstep approve {job.needs_approval}"
        return
    if job.spec.downstream and not job.downstream:
        job.message = f"fetching {job.spec.downstream.repository}"
        tasks.request(session, "downstream", job.id, job.repository_id)
        return
    if job.trusted and job.spec.secrets:
        stored = repositories.secrets(session, job.repository_id)
        if unset := [name for name in job.spec.secrets if name not in stored]:
            fix = "`lockstep secret set` on the server sets it"
            end(job, "infrastructure", f"the secret {unset[0]} is not set; {fix}")
            return
    queue.enqueue(session, job)
