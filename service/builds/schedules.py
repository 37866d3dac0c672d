"""Builds that the clock starts."""

import time
import uuid
from datetime import UTC, datetime

from service.builds import planning
from service.builds.context import Context
from service.errors import LockstepError
from service.git.mirror import Mirror
from service.pipeline.schema import Schedule
from service.pipeline.triggers import next_time
from service.pipeline.values import suggestion
from service.store import state
from service.store.builds import Build, Trigger
from service.store.repositories import Repo

LOOKED = "schedules"  # remembered: when each schedule was last looked at


def run_due(context: Context, key: str) -> float | None:
    """A task. Times that passed while no server ran give one build, not one each."""
    repo = context.repo(int(key))
    mirror, now = context.fetch(repo), time.time()
    schedules = _schedules(mirror, repo)
    with context.database.read() as session:
        looked = state.recall(session, LOOKED, repo.id) or {}
    for name, schedule in schedules.items():
        due = _next(schedule, looked.get(name, now))
        if due <= now and mirror.find(f"refs/heads/{schedule.branch or repo.main_branch}"):
            _start(context, repo, name, schedule, f"{due:.0f}")
    with context.database.write() as session:
        state.remember(session, LOOKED, dict.fromkeys(schedules, now), repo.id)
    return min((_next(each, now) - time.time() for each in schedules.values()), default=None)


def run_now(context: Context, repo: Repo, name: str) -> Build:
    schedules = _schedules(context.fetch(repo), repo)
    if name not in schedules:
        raise LockstepError(f"no schedule is named {name!r}; {suggestion(name, schedules)}")
    return _start(context, repo, name, schedules[name], uuid.uuid4().hex)


def _schedules(mirror: Mirror, repo: Repo) -> dict[str, Schedule]:
    config = planning.valid_config(mirror, mirror.find(repo.main_ref))
    return config.file.schedules if config else {}


def _next(schedule: Schedule, after: float) -> float:
    return next_time(schedule, datetime.fromtimestamp(after, UTC)).timestamp()


def _start(context: Context, repo: Repo, name: str, schedule: Schedule, occasion: str) -> Build:
    mirror, branch = context.mirror(repo.url), schedule.branch or repo.main_branch
    head = mirror.resolve(f"refs/heads/{branch}")
    build = Build(
        key=f"schedule/{name}/{occasion}",
        trigger=Trigger.SCHEDULE,
        schedule=name,
        branch=branch,
        head=head,
        base=mirror.first_parent(head),
        trusted=True,
        on_main=branch == repo.main_branch,
    )
    return planning.start(context, repo, build)
