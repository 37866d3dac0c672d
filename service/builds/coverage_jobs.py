"""Which jobs' coverage counts for a build, on each side, and why the others' does not."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.builds.baselines import runs
from service.builds.uploaded import sent_for_base
from service.store.builds import Build, Job, Role, jobs
from service.store.coverage import JobCoverage

REASONS = {
    "failed": "failed",
    "setup_failed": "failed",
    "timed_out": "timed out",
    "cancelled": "cancelled",
    "skipped": "skipped",
}


@dataclass(frozen=True)
class Run:
    """One job on one side."""

    job_id: int | None = None  # set only where its coverage counts
    commit: str = ""
    absence: str = ""  # otherwise why not
    ran_and_failed: bool = False
    errors: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Due:
    label: str
    head: Run
    base: Run
    carried: bool = False  # a path filter skipped it, so both runs are one earlier run

    @property
    def lacking(self) -> bool:
        """Whether the head is short of it. A job that fails on the base too never adds a line."""
        return not self.head.job_id and not (self.head.ran_and_failed and self.base.ran_and_failed)


def due(session: Session, build: Build) -> list[Due]:
    planned = [job for job in jobs(session, build.id) if job.role == Role.HEAD]
    found = [
        _due(session, build, job)
        for job in planned
        if job.spec.coverage and job.skip_cause != "event"
    ]
    if any(job.uploaded and job.spec.coverage for job in planned):
        found += _not_uploaded(session, build, {job.label for job in planned})
    return found


def _due(session: Session, build: Build, job: Job) -> Due:
    if job.skip_cause == "paths":
        if earlier := _last_run(session, build, job.label):
            return Due(job.label, earlier, earlier, carried=True)
        absent = Run(absence="skipped by a path filter, with no run to carry forward")
        return Due(job.label, absent, absent)
    baseline = session.get(Job, job.baseline_id) if job.baseline_id else None
    if baseline is None and build.base:
        baseline = session.scalars(runs(build, build.base, job.label)).first()
    base = _run(session, baseline) if baseline else Run(absence="not run")
    return Due(job.label, _run(session, job), base)


def _run(session: Session, job: Job) -> Run:
    if job.state != "passed":  # tests that stopped early would read as a drop
        absence = REASONS.get(job.state, "not run") if job.finished else "not finished"
        return Run(absence=absence, ran_and_failed=absence == "failed")
    stored = session.get(JobCoverage, job.id)
    if stored is None:
        return Run(absence="no report")
    if stored.errors:
        return Run(absence="no readable report", errors=tuple(stored.errors))
    return Run(job.id, job.commit, notes=tuple(stored.notes))


def _last_run(session: Session, build: Build, label: str) -> Run | None:
    """The newest run from which only commits that its path filter skipped lead to the base."""
    skipped = (
        select(Build.head, Build.base)
        .join(Job)
        .where(Build.repository_id == build.repository_id, Build.pull_request.is_(None))
        .where(Job.trusted, Job.label == label, Job.skip_cause == "paths")
    )
    before = {row.head: row.base for row in session.execute(skipped)}
    commit = build.base
    while commit:
        for job in session.scalars(runs(build, commit, label)):
            if (run := _run(session, job)).job_id:
                return run
        commit = before.pop(commit, None)
    return None


def _not_uploaded(session: Session, build: Build, uploaded: set[str]) -> list[Due]:
    """Another CI sends no plan, so what it sent for the base is due."""
    labels = sent_for_base(build).join(JobCoverage, JobCoverage.job_id == Job.id)
    late = Run(absence="not uploaded")
    return [Due(label, late, Run()) for label in sorted({*session.scalars(labels)} - uploaded)]
