"""Builds for branches, tags and merge queues. An event is a hint; the mirror says what is so."""

from itertools import groupby

from sqlalchemy import func, select

from service.builds import planning, progress
from service.builds.context import Context, NotArrived, keep
from service.builds.history import line as main_line
from service.github.events import MergeGroup, Push
from service.pipeline.triggers import starts_build
from service.store import state, tasks
from service.store.builds import Build, BuildState, Trigger, lock
from service.store.repositories import Repo

FOLLOWED = "main"  # remembered: the main branch's newest commit that has been planned for
BATCH = 500


def pushed(context: Context, repo: Repo, event: Push) -> None:
    mirror = context.fetch(repo)
    if event.ref == repo.main_ref:
        follow_main(context, repo, event.before)
        return
    trigger = Trigger.TAG if event.ref.startswith("refs/tags/") else Trigger.PUSH
    name, tip = event.ref.split("/", 2)[2], mirror.find(event.ref)
    if tip is None:
        _cancel(context, repo, "its branch or tag was deleted", trigger=trigger, branch=name)
        return
    with context.database.read() as session:
        earlier = select(Build).filter_by(repository_id=repo.id, trigger=trigger, branch=name)
        last = session.scalar(earlier.order_by(Build.id.desc()).limit(1))
    if last and last.head == tip:
        return
    build = Build(
        key=f"{event.ref}/after/{last.id if last else 0}",
        trigger=trigger,
        branch=name,
        head=tip,
        base=mirror.first_parent(tip),
        actor=event.sender or "",
        trusted=True,
    )
    # If its own file is bad, main's says whether anyone is waiting to hear of that.
    config = planning.valid_config(mirror, tip) or planning.valid_config(
        mirror, mirror.find(repo.main_ref)
    )
    if config and starts_build(config, planning.trigger_of(build), repo.main_branch):
        planning.start(context, repo, build)


def follow_main(context: Context, repo: Repo, before: str | None = None) -> None:
    """Pairs each new first-parent commit with its parent.

    A stretch that would overfill the backlog gets one build, from the last measured commit to the
    stretch's end. With the backlog full, new commits wait for a build to end.
    """
    mirror = context.mirror(repo.url)
    tip = mirror.find(repo.main_ref)
    if tip is None:
        return
    main_line.follow(context, repo, mirror)
    with context.database.read() as session:
        followed = state.recall(session, FOLLOWED, repo.id)
        waiting = session.scalars(
            select(func.count())
            .select_from(Build)
            .filter_by(
                repository_id=repo.id, state=BuildState.OPEN, on_main=True, trigger=Trigger.PUSH
            )
        ).one()
    starts = [each for each in (followed, before) if each and mirror.find(each)]
    line = max((mirror.first_parents(tip, since=each) for each in starts), key=len, default=[])
    room = context.settings.main_backlog - waiting
    for stretch in _unmeasured(context, repo, line or [tip]):
        if room <= 0:
            with context.database.write() as session:
                tasks.request(
                    session, "main", repo.id, repo.id, delay=context.settings.poll_seconds
                )
            return
        parents = [mirror.first_parent(stretch[0]), *stretch[:-1]]
        pairs = list(zip(parents, stretch, strict=True))
        for base, head in pairs if len(pairs) <= room else [(parents[0], stretch[-1])]:
            build = Build(
                key=main_key(head),
                trigger=Trigger.PUSH,
                branch=repo.main_branch,
                head=head,
                base=base,
                trusted=True,
                on_main=True,
            )
            if len(pairs) > room:
                build.note = f"The backlog was full, so this build spans {len(stretch)} commits."
            planning.start(context, repo, build)
        room -= len(pairs) if len(pairs) <= room else 1
    keep(mirror, tip)
    with context.database.write() as session:
        state.remember(session, FOLLOWED, tip, repo.id)
        tasks.request(session, "schedules", repo.id, repo.id)


def main_key(commit: str) -> str:
    return f"main/{commit}"


def resume_main(context: Context, key: str) -> None:
    """The task that plans what a full backlog held back."""
    repo = context.repo(int(key))
    context.fetch(repo)
    follow_main(context, repo)


def merge_group(context: Context, repo: Repo, event: MergeGroup) -> None:
    key = f"merge-queue/{event.sha}"
    if event.action == "destroyed":
        _cancel(context, repo, "it left the merge queue", key=key)
        return
    mirror = context.fetch(repo)
    if mirror.find(event.ref) is None:  # it has already left the queue
        return
    if not mirror.find(event.sha) or not mirror.find(event.base_sha):
        raise NotArrived(f"the repository does not have {event.sha} yet")
    build = Build(
        key=key,
        trigger=Trigger.MERGE_QUEUE,
        branch=event.ref.removeprefix("refs/heads/"),
        target=event.base_branch,
        head=event.sha,
        base=event.base_sha,
        trusted=True,
    )
    planning.start(context, repo, build)


def _unmeasured(context: Context, repo: Repo, line: list[str]) -> list[list[str]]:
    """The stretches of `line` that no build compares, as its head or within its span."""
    bases: dict[str, str | None] = {}
    with context.database.read() as session:
        for start in range(0, len(line), BATCH):
            keys = list(map(main_key, line[start : start + BATCH]))
            built = select(Build.head, Build.base).filter_by(repository_id=repo.id)
            bases |= dict(session.execute(built.where(Build.key.in_(keys))).all())
    measured, back_to = set(), None
    for commit in reversed(line):
        if commit in bases or back_to not in (None, commit):
            measured.add(commit)
        back_to = bases.get(commit, None if commit == back_to else back_to)
    return [list(each) for done, each in groupby(line, measured.__contains__) if not done]


def _cancel(context: Context, repo: Repo, reason: str, **which: object) -> None:
    with context.database.write() as session:
        found = select(Build.id).filter_by(repository_id=repo.id, state=BuildState.OPEN, **which)
        for build_id in session.scalars(found.order_by(Build.id)).all():
            progress.cancel(session, lock(session, build_id), reason)
