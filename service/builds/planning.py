"""From a commit to a stored build and its jobs."""

from collections.abc import Collection
from typing import Any, cast

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.builds import merge_queue, progress, uploaded
from service.builds.context import Context, keep
from service.builds.rules import Rules
from service.git.mirror import Mirror
from service.pipeline import config, triggers
from service.pipeline.config import Config, ConfigError
from service.pipeline.plan import plan
from service.reports.text import one_line
from service.store.builds import Build, BuildState, Job, Trigger, lock, with_key
from service.store.database import locked
from service.store.repositories import Repo
from service.words import short


def start(
    context: Context,
    repo: Repo,
    build: Build,
    requested: Collection[str] = (),
    needs_approval: bool = False,
) -> Build:
    """Plans and stores `build`, whose commits are in the mirror, unless its key is taken."""
    with context.database.read() as session:
        if existing := with_key(session, repo.id, build.key):
            return existing
    mirror = context.mirror(repo.url)
    keep(mirror, build.head, build.base)
    message = mirror.message(build.head)
    build.repository_id, build.subject = repo.id, one_line(message.partition("\n")[0])
    try:
        planned = _plan(context, mirror, build, message, requested)
    except ConfigError as error:
        if requested:
            raise
        planned, build.error = [], str(error)

    with context.database.write() as session:
        locked(session, Repo, repo.id)  # one planner at a time
        if existing := with_key(session, repo.id, build.key):
            return existing
        for older in _superseded(session, build):
            older.superseded_by = build.head
            progress.cancel(session, older, f"superseded by {short(build.head)}")
        session.add(build)
        session.flush()
        session.add_all(_job(build, rules, needs_approval) for rules in planned)
        uploaded.adopt(session, build)
        progress.advance(session, build)
    return build


def read_config(mirror: Mirror, commit: str) -> Config:
    return config.load(mirror.read(commit, config.FILE_NAME), mirror.files(commit))


def valid_config(mirror: Mirror, commit: str | None) -> Config | None:
    try:
        return read_config(mirror, commit) if commit else None
    except ConfigError:
        return None


def compare_with(mirror: Mirror, build: Build, target_commit: str) -> None:
    """Gives a change its base: the merge-base with what it would be merged into."""
    build.base = mirror.merge_base(build.head, target_commit)
    if build.base:
        build.behind = len(mirror.first_parents(target_commit, since=build.base))
    else:
        build.note = "It shares no history with its target, so there is no base to compare with."


def trigger_of(build: Build, **details: Any) -> triggers.Trigger:
    is_tag = build.trigger == Trigger.TAG
    return triggers.Trigger(
        event=cast(Any, str(build.trigger)),
        branch="" if is_tag else build.target or build.branch or "",
        tag=build.branch if is_tag else "",
        draft=bool(build.draft),
        schedule=build.schedule or "",
        **details,
    )


def _plan(
    context: Context,
    mirror: Mirror,
    build: Build,
    message: str,
    requested: Collection[str],
) -> list[Rules]:
    head, base = read_config(mirror, build.head), valid_config(mirror, build.base)
    with context.database.read() as session:
        if not requested and uploaded.runs_elsewhere(session, build.repository_id, head, base):
            return []
        filtered, accepted = _base_was_built(session, build), merge_queue.accepted(session, build)
    if build.base and build.on_main and build.base != mirror.first_parent(build.head):
        message = ""  # the tip's [skip ci] does not speak for the commits that it stands in for
    changed = mirror.changed_paths(build.base, build.head) if build.base and filtered else None
    trigger = trigger_of(build, message=message, changed_paths=changed, requested=requested)
    on_base = {cell.spec.label: cell.spec for cell in base.cells} if base else {}
    return [
        Rules(
            **dict(job),
            base_spec=on_base.get(job.spec.label),
            coverage_gates=bool(base and base.coverage.gates),
            accepted_by=accepted.get(job.spec.label),
        )
        for job in plan(head, trigger, base if build.target else None)
    ]


def _base_was_built(session: Session, build: Build) -> bool:
    """Only the tip of a release branch is built, so its own diff may not be all that is new."""
    if build.trigger != Trigger.PUSH or build.on_main:
        return True
    ended = select(Build.id).filter_by(
        repository_id=build.repository_id,
        trigger=Trigger.PUSH,
        head=build.base,
        state=BuildState.FINISHED,
    )
    return session.scalar(ended.limit(1)) is not None


def _job(build: Build, rules: Rules, needs_approval: bool) -> Job:
    job = Job(
        build_id=build.id,
        repository_id=build.repository_id,
        label=rules.spec.label,
        spec=rules.spec,
        rules=rules.stored(),
        commit=build.head,
        base=None if rules.spec.kind == "command" else build.base,
        fresh=build.trigger == Trigger.SCHEDULE,
        trusted=build.trusted,
        needs_approval=build.head if needs_approval else None,
    )
    if rules.skip:
        job.state, job.skip_cause, job.message = "skipped", rules.skip.cause, rules.skip.reason
    elif rules.restored and rules.accepted_by:
        progress.end(job, "cancelled", "its removal was accepted")
    return job


def _superseded(session: Session, build: Build) -> list[Build]:
    older = select(Build.id).filter_by(
        repository_id=build.repository_id, trigger=build.trigger, state=BuildState.OPEN
    )
    if build.trigger == Trigger.PULL_REQUEST:
        older = older.filter_by(pull_request=build.pull_request)
    elif build.trigger == Trigger.PUSH and not build.on_main:
        older = older.filter_by(branch=build.branch)
    else:
        return []
    held = [lock(session, each) for each in session.scalars(older.order_by(Build.id)).all()]
    return [each for each in held if each.state == BuildState.OPEN]
