"""Where planning a build meets what another CI has already sent."""

from collections.abc import Iterable

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from service.pipeline.config import Config
from service.protocol.job import BUILTIN
from service.store.builds import Build, Job, Trigger, jobs, lock
from service.store.uploads import Upload

JOINABLE = (Trigger.PUSH, Trigger.PULL_REQUEST)


def runs_elsewhere(session: Session, repository_id: int, *configs: Config | None) -> bool:
    """Whether the repository's earlier uploads leave no need for its default job."""
    sent = select(Upload.job_id).join(Job).where(Job.repository_id == repository_id).limit(1)
    return any(
        replaces_default(configs, results) and session.scalar(query)
        for results, query in [(False, sent), (True, sent.where(Upload.run.is_not(None)))]
    )


def replaces_default(configs: Iterable[Config | None], results: bool) -> bool:
    """A repository that names no job gets one, which would wait in vain where there is no runner.

    Any upload replaces the built-in suite. Only results replace the repository's own benchmarks.
    """
    return all(
        config.implicit and (results or config.cells[0].spec.benchmarks == [BUILTIN])
        for config in configs
        if config
    )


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
