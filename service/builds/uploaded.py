"""What another CI has sent, and has yet to send, means for a build."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from service.builds import baselines, merge_queue, progress
from service.builds.rules import Rules
from service.pipeline.config import Config
from service.protocol.job import BUILTIN, JobSpec
from service.store import mainline
from service.store.builds import Build, BuildState, Job, Trigger, jobs, lock
from service.store.history import Track
from service.store.uploads import Upload

JOINABLE = (Trigger.PUSH, Trigger.PULL_REQUEST, Trigger.MERGE_QUEUE)
# Of so many builds of the main branch before a base, the last few with uploads say what is due.
SEARCHED_BUILDS, TELLING_BUILDS = 20, 2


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
    """A commit has one report, so a build takes over the uploads that came before it.

    A pull request's may have come for its branch, before it was opened, or for its earlier target.
    """
    if build.trigger not in JOINABLE:
        return
    its_own = (Build.pull_request == build.pull_request) & (Build.on_main == build.on_main)
    sources = its_own & Build.trigger.in_([Trigger.UPLOAD, Trigger.PULL_REQUEST])
    if build.pull_request and build.trusted:
        for_branch = Build.pull_request.is_(None) & ~Build.on_main
        sources |= for_branch & (Build.trigger == Trigger.UPLOAD)
    earlier = _sent(build.repository_id).with_only_columns(Job, Upload)
    earlier = earlier.where(Job.commit == build.head, ~Job.replaced, sources)
    taken = {job.label for job in jobs(session, build.id)}
    for job, upload in session.execute(earlier.order_by(Job.id.desc())).all():
        if job.label not in taken:
            taken.add(job.label)
            lock(session, job.build_id).note = f"Its uploads are now in build {build.id}."
            join(session, build, job)
            if build.base and mainline.find(session, build.repository_id, build.base):
                upload.anchor = build.base


def join(session: Session, build: Build, job: Job) -> None:
    """Makes an uploaded job one of `build`'s."""
    accepted_by = merge_queue.accepted(session, build).get(job.label)
    job.build_id, job.rules = build.id, Rules(spec=job.spec, accepted_by=accepted_by).stored()
    job.baseline_id = None
    if build.base and (job.spec.junit or job.spec.coverage):
        on_base = baselines.runs(build, build.base, job.label)
        job.baseline_id = session.scalar(on_base.with_only_columns(Job.id).limit(1))


def awaited(session: Session, build: Build, present: Sequence[Job]) -> list[str]:
    """The labels of the uploads that a change may not merge without.

    Another CI sends no plan. So a job is due if it came for the base or just before, and has ever
    come for a change of this kind: some run on the main branch alone.
    """
    in_queue = build.trigger == Trigger.MERGE_QUEUE
    gates = in_queue or (build.pull_request and build.trigger != Trigger.MANUAL)
    emptied = build.trigger == Trigger.UPLOAD and not present
    if not gates or emptied or build.error or build.state == BuildState.CANCELLED:
        return []
    labels = {*session.scalars(sent_for_base(build)), *_sent_before_base(session, build)}
    alike = Build.trigger == Trigger.MERGE_QUEUE if in_queue else Build.pull_request.is_not(None)
    earlier = _sent(build.repository_id).where(alike, Build.id < build.id).limit(1)
    missing = sorted(labels - {job.label for job in present})
    return [label for label in missing if session.scalar(earlier.where(Job.label == label))]


def _sent_before_base(session: Session, build: Build) -> set[str]:
    """The base's own uploads may be on their way, or have been cancelled by a later push."""
    on_main = select(Build.id).filter_by(repository_id=build.repository_id, on_main=True)
    end = session.scalar(on_main.filter_by(head=build.base).limit(1)) or build.id
    recent = on_main.where(Build.id < end).order_by(Build.id.desc()).limit(SEARCHED_BUILDS)
    sent = _sent(build.repository_id).where(Build.id.in_(session.scalars(recent).all()))
    rows = session.execute(sent.add_columns(Build.id)).all()
    newest = sorted({build_id for _, build_id in rows})[-TELLING_BUILDS:]
    return {label for label, build_id in rows if build_id in newest}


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
