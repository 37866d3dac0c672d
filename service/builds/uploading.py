"""Files from another CI become a finished job of their commit's build."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.analysis.results import Run
from service.builds import apart, cases, coverage, planning, progress, uploaded
from service.builds.context import Context, in_own_history, keep
from service.builds.history import line, recording
from service.errors import LockstepError
from service.formats import results
from service.formats.detect import kind_of
from service.github.events import pull_ref
from service.protocol.job import JobSpec
from service.protocol.upload import UploadRequest
from service.reports.text import one_line
from service.store.builds import Build, BuildState, Job, Role, Trigger, jobs, lock
from service.store.cases import StoredCases
from service.store.coverage import JobCoverage
from service.store.database import locked
from service.store.history import Entry
from service.store.mainline import MainCommit
from service.store.repositories import Repo
from service.store.uploads import Upload

File = tuple[str, bytes]

PUBLISH_DELAY = 0.05  # seconds, so that the reply does not wait behind the verdicts


@dataclass(frozen=True)
class Accepted:
    build: int
    job: int
    recorded: bool  # as the main branch's history
    notes: list[str]


def accept(
    context: Context, repo: Repo, by: str, asked: UploadRequest, files: Sequence[File]
) -> Accepted:
    """Every file is read before anything is stored. A job's second upload replaces its first."""
    kinds: dict[str, list[File]] = {"results": [], "tests": [], "coverage": []}
    for name, data in files:
        kinds[kind_of(data, name)].append((name, data))
    run = _run(asked, kinds["results"]) if kinds["results"] else None
    rows: list[StoredCases | JobCoverage] = []
    if kinds["tests"]:
        rows.append(found := cases.take(kinds["tests"]))
        if found.unreadable:
            raise LockstepError(found.unreadable[0])
    asked = _for_its_pull_request(context, repo, asked)
    wanted, place, anchor = _build_for(context, repo, by, asked)
    if kinds["coverage"]:
        mirror = context.mirror_with(repo, asked.commit)
        rows.append(coverage.take(mirror, asked.commit, kinds["coverage"]))
    spec = JobSpec(
        name=asked.job,
        kind="results" if run else "command",
        junit=[name for name, _ in kinds["tests"]],
        coverage=[name for name, _ in kinds["coverage"]],
        threshold=asked.threshold,
    )
    failed = asked.failed or any(isinstance(row, StoredCases) and row.failed for row in rows)
    digest = hashlib.sha256(asked.model_dump_json().encode())
    for _, data in files:
        digest.update(hashlib.sha256(data).digest())

    needless = _default_jobs(context, repo, wanted, results=run is not None)

    with context.database.write() as session:
        build, others = _join(session, wanted)
        if dropped := [job for job in others if job.id in needless]:
            for job in dropped:
                progress.end(job, "cancelled", "the results were uploaded")
                job.replaced = True
                others.remove(job)
        notes = run.notes if run else []
        recorded = bool(run and place and recording.makes_history(build))
        if older := next((job for job in others if job.label == asked.job), None):
            if not older.uploaded:
                raise LockstepError(
                    f"the runners have a job {asked.job!r}; drop this upload, or use another name"
                )
            if (
                session.scalar(select(Upload.digest).filter_by(job_id=older.id))
                == digest.hexdigest()
            ):
                return Accepted(build.id, older.id, recorded, notes)
            older.replaced = True
        job = Job(
            repository_id=repo.id,
            label=asked.job,
            spec=spec,
            commit=build.head,
            trusted=build.trusted,
            state="failed" if failed else "passed",
            environment=run and run.environment,
            finished_at=time.time(),
        )
        uploaded.join(session, build, job)
        session.add(job)
        session.flush()
        for row in rows:
            row.job_id = job.id
        session.add_all(
            [*rows, Upload(job_id=job.id, digest=digest.hexdigest(), run=run, anchor=anchor)]
        )
        if recorded and run and place:
            entry = Entry(
                place.commit,
                place.position,
                place.committed_at,
                run.results,
                run.environment,
                job.id,
            )
            recording.add(session, job, entry)
        if build.state != BuildState.OPEN:
            build.conclusion = "pending"
        if dropped:
            progress.advance(session, build)
        progress.changed(session, build, PUBLISH_DELAY)
        if build.is_baseline:
            _serve_later_builds(session, job)
    return Accepted(build.id, job.id, recorded, notes)


def _run(asked: UploadRequest, files: list[File]) -> Run:
    read = partial(results.read, unit=asked.unit, higher_is_better=asked.higher_is_better)
    runs = [apart.read(name, len(data), read, data, name) for name, data in files]
    joined = [
        each if each.threshold else replace(each, threshold=asked.threshold)
        for run in runs
        for each in run.results
    ]
    if len({each.name for each in joined}) < len(joined):
        raise LockstepError("two result files name the same benchmark; upload each as its own job")
    environment = runs[0].environment
    environment = replace(
        environment,
        device=asked.device or environment.device,
        driver=asked.driver or environment.driver,
    )
    return Run(joined, environment, runs[0].format, [note for run in runs for note in run.notes])


def _for_its_pull_request(context: Context, repo: Repo, asked: UploadRequest) -> UploadRequest:
    """A CI that began on a branch's push does not know of the pull request opened since."""
    if asked.pull_request or asked.branch in (None, repo.main_branch):
        return asked
    with context.database.read() as session:
        built = select(Build).filter_by(repository_id=repo.id, head=asked.commit, trusted=True)
        built = built.filter_by(branch=asked.branch).order_by(Build.id)
        newest = {build.trigger: build for build in session.scalars(built)}
    pull = newest.get(Trigger.PULL_REQUEST)
    if pull is None or Trigger.PUSH in newest:  # a release branch's build keeps its own
        return asked
    return asked.model_copy(update={"pull_request": pull.pull_request, "target": pull.target})


def _build_for(
    context: Context, repo: Repo, by: str, asked: UploadRequest
) -> tuple[Build, MainCommit | None, str | None]:
    """The build that it would start, its place if on main, and the end of its history."""
    build = Build(
        repository_id=repo.id,
        key=f"upload/main/{asked.commit}",
        trigger=Trigger.UPLOAD,
        branch=asked.branch or "",
        pull_request=asked.pull_request,
        head=asked.commit,
        actor=by,
        state=BuildState.FINISHED,
        finished_at=time.time(),
        on_main=False,
    )
    may_be_main = not asked.pull_request and asked.branch in (None, repo.main_branch)
    if may_be_main and (place := line.locate(context, repo, asked.commit)):
        build.branch, build.subject, build.base = repo.main_branch, place.subject, place.parent
        build.trusted = build.on_main = True
        return build, place, build.base

    pull_refs = [pull_ref(asked.pull_request)] if asked.pull_request else []
    mirror = context.fetch(repo, *pull_refs)
    line.follow(context, repo, mirror)
    if not mirror.find(asked.commit):
        raise LockstepError(
            f"{repo.name} has no commit {asked.commit}: push it first, and for a pull request "
            "give its number and its own head, not a merge that the CI made"
        )
    build.key = f"upload/{asked.pull_request or 'branch'}/{asked.commit}"
    build.subject = one_line(mirror.subject(build.head))
    build.trusted = in_own_history(mirror, build.head)
    build.target = asked.target or repo.main_branch
    if (target := mirror.find(f"refs/heads/{build.target}")) is None:
        raise LockstepError(f"{repo.name} has no branch {build.target!r} to compare with")
    planning.compare_with(mirror, build, target)
    if build.base == build.head:
        build.base = mirror.first_parent(build.head)
    if pull_refs and mirror.find(pull_refs[0]) not in (None, build.head):
        build.trigger = Trigger.MANUAL  # which is never published over the newer push's report
        build.note = "The pull request has a newer commit."
    keep(mirror, build.head, build.base)
    with context.database.read() as session:
        anchor = line.anchor(session, repo, mirror, build.base) if build.base else None
    return build, None, anchor.commit if anchor else None


def _default_jobs(context: Context, repo: Repo, build: Build, results: bool) -> Sequence[int]:
    """Those that the commit got only because neither it nor its base names any, if not begun."""
    with context.database.read() as session:
        ours = select(Job.id).filter_by(repository_id=repo.id, commit=build.head)
        idle = session.scalars(ours.where(Job.state.in_(["waiting", "queued"]))).all()
    if not idle:
        return []
    mirror = context.mirror_with(repo, build.head, build.base)
    configs = [planning.valid_config(mirror, each) for each in (build.head, build.base) if each]
    return idle if configs[0] and uploaded.replaces_default(configs, results) else []


def _join(session: Session, wanted: Build) -> tuple[Build, list[Job]]:
    """A commit has one report, so an upload joins the build that a webhook began, if any."""
    locked(session, Repo, wanted.repository_id)
    same = select(Build.id).filter_by(
        repository_id=wanted.repository_id,
        head=wanted.head,
        pull_request=wanted.pull_request,
        on_main=wanted.on_main,
    )
    published = Build.trigger.in_([*uploaded.JOINABLE, Trigger.UPLOAD])
    live = published & (Build.state != BuildState.CANCELLED)
    if found := session.scalar(
        same.where(live | (Build.key == wanted.key)).order_by(Build.id.desc())
    ):
        return lock(session, found), [job for job in jobs(session, found) if job.role == Role.HEAD]
    session.add(wanted)
    session.flush()
    return wanted, []


def _serve_later_builds(session: Session, job: Job) -> None:
    """A change's upload often lands before its base's."""
    later = select(Build).filter_by(repository_id=job.repository_id, base=job.commit)
    for build in session.scalars(later).all():
        same = [each for each in jobs(session, build.id) if each.label == job.label]
        for each in same:
            if each.uploaded:
                each.baseline_id = job.id
        if all(each.uploaded for each in same):  # with none, it may now wait for one
            progress.changed(session, build)
