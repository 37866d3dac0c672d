"""Commits of the main branch that a job did not measure, whose changes its next run takes in."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.builds.pushes import main_key
from service.store.builds import Build, Job, Role, with_key

MAY_BE_THE_BASES = ("failed", "timed_out", "infrastructure")


def close(session: Session, build: Build, job: Job) -> None:
    """Moves the base of a job that is starting back, to before the commits that it missed."""
    if not job.base or build.key != main_key(build.head):
        return
    if _reached_in_vain(build, _runs(session, build, job)):
        return
    commit: str | None = job.base
    while commit and (earlier := with_key(session, job.repository_id, main_key(commit))):
        runs = _runs(session, earlier, job)
        if not _was_missed(earlier, runs):
            return
        commit = runs[-1].base if runs else earlier.base
        # A filter is the project's word that this commit cannot matter, though one below it may.
        if commit and not (runs and runs[-1].skip_cause in ("paths", "event")):
            job.base = commit


def _runs(session: Session, build: Build, job: Job) -> Sequence[Job]:
    same = select(Job).filter_by(build_id=build.id, label=job.label, role=Role.HEAD)
    return session.scalars(same.order_by(Job.id)).all()


def _was_missed(build: Build, runs: Sequence[Job]) -> bool:
    if not runs:
        return bool(build.error)
    measures = any(run.state == "passed" or not run.finished for run in runs)
    return not measures and not _reached_in_vain(build, runs)


def _reached_in_vain(build: Build, runs: Sequence[Job]) -> bool:
    """An old base may be what fails, and must not take every later run down with it."""
    return any(run.state in MAY_BE_THE_BASES and run.base != build.base for run in runs)
