"""What people do to a build, by comment, check button or API. The caller checks who they are."""

import math
import time

from sqlalchemy import select

from service.analysis.report import UNFINISHED
from service.builds import progress, reporting, uploaded
from service.builds.context import Context
from service.builds.rules import Rules
from service.errors import LockstepError
from service.github.events import Companion
from service.pipeline.values import suggestion
from service.store.builds import Build, Job, Role, Trigger, jobs, lock
from service.store.database import insert, locked
from service.store.repositories import Approval, Repo
from service.words import short


def approve(context: Context, repo: Repo, commit: str, by: str) -> None:
    """Lets this one commit run, still as untrusted."""
    with context.database.write() as session:
        # With the planner's lock, a build is either found here or finds the approval.
        locked(session, Repo, repo.id)
        approval = insert(session, Approval).values(repository_id=repo.id, commit=commit, by=by)
        session.execute(approval.on_conflict_do_nothing())
        held = select(Job.build_id).filter_by(
            state="waiting", repository_id=repo.id, needs_approval=commit
        )
        for build_id in sorted(set(session.scalars(held))):
            progress.advance(session, lock(session, build_id))


def cancel(context: Context, build_id: int, by: str) -> None:
    with context.database.write() as session:
        progress.cancel(session, lock(session, build_id), f"cancelled by {by}")


def accept(
    context: Context, build_id: int, by: str, reason: str = "", seen_at: float | None = None
) -> None:
    """Records as known the regressions and the removed, skipped or missing jobs in its report.

    It covers no run that ends later, or ended after `seen_at`, when the person gave their word.
    """
    seen_at = min(time.time(), seen_at or math.inf)
    report = reporting.report(context, build_id)
    shown = {job.label: job for job in report.to_accept}
    # A removed job may never end: it can be removed because its runner is gone.
    if any(job.state in UNFINISHED and job.label not in shown for job in report.jobs):
        raise LockstepError("the build has not ended; accept its regressions once it has")
    if not shown:
        raise LockstepError(
            "the build has no regression, and no removed, skipped or missing job, to accept"
        )
    with context.database.write() as session:
        build = lock(session, build_id)
        pipeline = [job for job in jobs(session, build.id, locked=True) if job.role == Role.HEAD]
        # Only when they are all that is left: a word on a regression is none on tests yet to come.
        if shown.keys().isdisjoint(job.label for job in pipeline):
            for label in shown:
                uploaded.waive(session, build, label, by)
        for job in pipeline:
            if job.label not in shown:
                continue
            rules = Rules.of(job)
            if not rules.restored and (not job.finished or (job.finished_at or 0) > seen_at):
                raise LockstepError(f"{job.label} has run since; read the new report first")
            job.rules = rules.changed(accepted_by=by)
            if not job.finished:
                progress.end(job, "cancelled", "its removal was accepted")
            if shown[job.label].comparison:
                build.accepted_by = by
        build.accepted_reason = reason
        progress.advance(session, build)


def rerun(
    context: Context, build_id: int, name: str | None = None, companion: Companion | None = None
) -> None:
    """Runs a job again, by name or label, or all of them. Each keeps its trust and its base."""
    with context.database.write() as session:
        build = lock(session, build_id)
        _check_current(build)
        current = jobs(session, build.id, locked=True)
        ours = [job for job in current if job.role == Role.HEAD and not job.uploaded]
        chosen = _choose(ours, name, companion)
        labels = {job.label for job in chosen}
        for job in current:
            if job.label in labels:
                if not job.finished:
                    progress.end(job, "cancelled", "it is being run again")
                job.replaced = True
            elif job.state == "blocked":
                job.state, job.finished_at = "waiting", None
        session.add_all(_again(build, job, companion) for job in chosen)
        if any(Rules.of(job).accepted_by for job in chosen):
            build.accepted_by, build.accepted_reason = None, ""
        progress.reopen(session, build)


def _check_current(build: Build) -> None:
    if build.error:
        raise LockstepError(f"the build has no jobs to run: {build.error}")
    if build.trigger == Trigger.UPLOAD:
        raise LockstepError("another CI ran this build; run it again there")
    if build.superseded_by:
        raise LockstepError(f"this build was superseded by {short(build.superseded_by)}")


def _choose(pipeline: list[Job], name: str | None, companion: Companion | None) -> list[Job]:
    if name:
        chosen = [job for job in pipeline if job.spec.answers_to(name)]
        if not chosen:
            names = dict.fromkeys(job.spec.name for job in pipeline)
            raise LockstepError(f"no job is named {name!r}; {suggestion(name, names)}")
    else:
        chosen = [job for job in pipeline if job.skip_cause not in ("event", "paths")]
    if companion:
        chosen = [job for job in chosen if job.spec.downstream]
        wanted = companion.repository.lower()
        same = [
            j
            for j in chosen
            if j.spec.downstream and j.spec.downstream.repository.lower() == wanted
        ]
        chosen = same or (chosen if name else [])
        if not chosen:
            raise LockstepError(f"name the downstream job that should test {companion.repository}")
    return chosen


def _again(build: Build, job: Job, companion: Companion | None) -> Job:
    return Job(
        build_id=build.id,
        repository_id=build.repository_id,
        label=job.label,
        spec=job.spec,
        rules=Rules.of(job).changed(companion=companion, accepted_by=None),
        commit=job.commit,
        base=job.base and build.base,  # and not an older one that it reached back to
        fresh=job.fresh,
        trusted=build.trusted,
        needs_approval=None if build.trusted else build.head,
    )
