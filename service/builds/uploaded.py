"""What another CI has sent, and has yet to send, means for a build."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Select, select, update
from sqlalchemy.orm import Session

from service.builds import progress
from service.builds.rules import Rules
from service.pipeline.config import Config
from service.protocol.job import BUILTIN, JobSpec
from service.store.builds import Build, BuildState, Job, Trigger, jobs, lock
from service.store.history import Track
from service.store.uploads import Upload

JOINABLE = (Trigger.PUSH, Trigger.PULL_REQUEST, Trigger.MERGE_QUEUE)


def runs_elsewhere(session: Session, repository_id: int, *configs: Config | None) -> bool:
    """Whether the repository's earlier uploads and imports leave no need for its default job."""
    sent = _sent(repository_id)
    # Or the built-in suite would continue the history of another that has the same names.
    imported = select(Track.id).filter_by(repository_id=repository_id, imported=True)
    signs = [(False, sent), (False, imported), (True, sent.where(Upload.run.is_not(None)))]
    return any(
        replaces_default(configs, results) and session.scalar(query.limit(1))
        for results, query in signs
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


def awaited(session: Session, build: Build, present: Sequence[Job]) -> list[str]:
    """The labels of the uploads that a change may not merge without.

    Another CI sends no plan. So a job is due if it came for the base, and has ever come for a
    change of this kind: some run on the main branch alone.
    """
    in_queue = build.trigger == Trigger.MERGE_QUEUE
    gates = in_queue or (build.pull_request and build.trigger != Trigger.MANUAL)
    if not gates or build.error or build.state == BuildState.CANCELLED:
        return []
    sent = _sent(build.repository_id)
    labels = set(session.scalars(sent_for_base(build)))
    if not labels and all(job.uploaded for job in present):  # or nothing would be asked of it
        on_main = sent.with_only_columns(Build.id).where(Build.on_main, Build.id < build.id)
        newest = session.scalar(on_main.order_by(Build.id.desc()).limit(1))
        labels = set(session.scalars(sent.where(Build.id == newest)))
    alike = Build.trigger == Trigger.MERGE_QUEUE if in_queue else Build.pull_request.is_not(None)
    earlier = sent.where(alike, Build.id < build.id).limit(1)
    missing = sorted(labels - {job.label for job in present})
    return [label for label in missing if session.scalar(earlier.where(Job.label == label))]


def sent_for_base(build: Build) -> Select[str]:
    of_base = _sent(build.repository_id).where(Job.commit == build.base)
    return of_base.where(Build.pull_request.is_(None), Job.trusted)


def waive(session: Session, build: Build, label: str, by: str) -> None:
    """Stands in for an upload, until one comes."""
    spec = JobSpec(name=label)
    job = Job(
        build_id=build.id,
        repository_id=build.repository_id,
        label=label,
        spec=spec,
        rules=Rules(spec=spec, restored=True, accepted_by=by).stored(),
        commit=build.head,
        trusted=build.trusted,
    )
    progress.end(job, "cancelled", "it was not uploaded")
    session.add(job)


def _sent(repository_id: int) -> Select[str]:
    labels = select(Job.label).join(Upload, Upload.job_id == Job.id).join(Build)
    return labels.where(Job.repository_id == repository_id)
