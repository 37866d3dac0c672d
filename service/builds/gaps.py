"""Commits of the main branch that a job did not measure, whose changes its next run takes in."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.builds.pushes import main_key
from service.store.builds import Build, Job, Role

MAY_BE_THE_BASES = ("failed", "timed_out", "infrastructure")


def close(session: Session, build: Build, job: Job) -> None:
    """Pairs a job that is starting with the last commit that it measured, or is measuring."""
    if build.key != main_key(build.head):
        return
    while job.base and (earlier := _passed_over(session, job, job.base)):
        job.base = earlier


def _passed_over(session: Session, job: Job, commit: str) -> str | None:
    """What the commit should have been paired with, if it never will be."""
    key = {"repository_id": job.repository_id, "key": main_key(commit)}
    if (build := session.scalar(select(Build).filter_by(**key))) is None:
        return None
    same = select(Job).filter_by(build_id=build.id, label=job.label, role=Role.HEAD)
    runs = session.scalars(same.order_by(Job.id)).all()
    if not runs:
        return build.base if build.error else None
    # A path or event filter is the project's own word that the commit cannot matter.
    filtered = runs[-1].skip_cause in ("paths", "event")
    if filtered or any(run.state == "passed" or not run.finished for run in runs):
        return None
    # An old base may be what fails, and must not take every later run down with it.
    tried_in_vain = runs[-1].state in MAY_BE_THE_BASES and runs[-1].base != build.base
    return None if tried_in_vain else runs[-1].base
