"""Where planning a build meets what another CI has already sent."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from service.store.builds import Build, Job, Trigger, jobs, lock
from service.store.uploads import Upload

JOINABLE = (Trigger.PUSH, Trigger.PULL_REQUEST)


def measures_elsewhere(session: Session, repository_id: int) -> bool:
    """Such a repository gets no default benchmark job, which would wait for a runner in vain."""
    sent = select(Upload.job_id).join(Job).where(Job.repository_id == repository_id)
    return session.scalar(sent.where(Upload.run.is_not(None)).limit(1)) is not None


def adopt(session: Session, build: Build) -> None:
    """A commit has one report, so a build takes over the uploads that came before it."""
    if build.trigger not in JOINABLE:
        return
    earlier = select(Build.id).filter_by(
        repository_id=build.repository_id,
        trigger=Trigger.UPLOAD,
        head=build.head,
        pull_request=build.pull_request,
        on_main=build.on_main,
    )
    for build_id in session.scalars(earlier).all():
        lock(session, build_id).note = f"Its uploads are now in build {build.id}."
        planned = [job.label for job in jobs(session, build.id)]
        moving = update(Job).filter_by(build_id=build_id).where(Job.label.not_in(planned))
        session.execute(moving.values(build_id=build.id))
