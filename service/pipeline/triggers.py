"""Which jobs an event starts, and why the others stay out."""

import functools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Literal

from cronsim import CronSim
from pathspec import GitIgnoreSpec

from service.analysis.report import SkipCause
from service.pipeline.config import FILE_NAME, Config
from service.pipeline.matrix import Cell
from service.pipeline.schema import Event, Schedule
from service.protocol.job import Message

MARKER = re.compile(r"\[ *(skip|only) +([^\[\]\n]{1,200})\]", re.IGNORECASE)
SKIP_ALL = re.compile(r"\[ *(skip[ -]+ci|ci[ -]+skip|no +ci) *\]", re.IGNORECASE)


@dataclass(frozen=True)
class Trigger:
    event: Event | Literal["manual"]
    branch: str = ""  # the one pushed to, or that a pull request or merge queue targets
    tag: str = ""
    draft: bool = False
    message: str = ""  # the head commit's
    changed_paths: Collection[str] | None = None  # since the base; None where there is no base
    schedule: str = ""  # its name
    requested: Collection[str] = ()  # names or labels that someone asked for: only these run


class Skip(Message):
    cause: SkipCause
    reason: str


def starts_build(config: Config, trigger: Trigger, default_branch: str) -> bool:
    """Other branches are built through their pull requests, so that no commit runs twice."""
    releases = config.file.releases
    if trigger.event == "push":
        return trigger.branch == default_branch or matches(trigger.branch, releases.branches)
    return trigger.event != "tag" or matches(trigger.tag, releases.tags)


def next_time(schedule: Schedule, after: datetime) -> datetime:
    """The first time strictly later than `after`, which carries a time zone."""
    return next(CronSim(schedule.cron, after.astimezone(UTC)))


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def skips(config: Config, trigger: Trigger) -> list[Skip | None]:
    """For each cell, why it does not run."""
    if trigger.requested:
        return [_unrequested(cell, trigger) for cell in config.cells]
    # A merge queue is the last gate, and a schedule or tag is not about its commit's edit.
    about_edit = trigger.event in ("pull_request", "push")
    marked = _marked(config, trigger.message) if about_edit else {}
    filtering = about_edit or trigger.event == "merge_queue"
    changed = trigger.changed_paths if filtering else None
    touches = functools.cache(lambda patterns: changed is None or _touches(patterns, changed))

    def skip(cell: Cell) -> Skip | None:
        if reason := _other_occasion(config, cell, trigger):
            return Skip(cause="event", reason=reason)
        if cell.settings.paths and not touches(tuple(cell.settings.paths)):
            return Skip(cause="paths", reason="no changed file matches its paths")
        if reason := marked.get(cell.spec.name):
            return Skip(cause="marker", reason=reason)
        if trigger.draft and not cell.settings.drafts:
            return Skip(cause="draft", reason="held until the draft is marked ready")
        return None

    return [skip(cell) for cell in config.cells]


def _unrequested(cell: Cell, trigger: Trigger) -> Skip | None:
    if any(map(cell.spec.answers_to, trigger.requested)):
        return None
    return Skip(cause="marker", reason="other jobs were asked for")


def _other_occasion(config: Config, cell: Cell, trigger: Trigger) -> str | None:
    settings = cell.settings
    events = ("pull_request", "push") if trigger.event == "manual" else (trigger.event,)
    if not any(event in settings.on for event in events):
        return f"runs only on {', '.join(settings.on) or 'request'}"
    known = trigger.branch or trigger.tag  # a tag is on no branch
    if settings.branches and known and not matches(trigger.branch, settings.branches):
        return f"runs only for {', '.join(settings.branches)}"
    schedule = config.file.schedules.get(trigger.schedule)
    if schedule and schedule.jobs and cell.spec.name not in schedule.jobs:
        return f"not among the jobs of the schedule {trigger.schedule}"
    return None


def _marked(config: Config, message: str) -> dict[str, str]:
    """The jobs that a commit message leaves out, by name."""
    names = list(config.file.jobs)
    if found := SKIP_ALL.search(message):
        return dict.fromkeys(names, f"{found[0]} in the commit message")
    left_out: dict[str, str] = {}
    only: dict[str, str] = {}
    for marker in MARKER.finditer(message):
        patterns = marker[2].lower().replace(",", " ").split()
        named = [name for name in names if matches(name.lower(), patterns)]
        (only if marker[1].lower() == "only" else left_out).update(dict.fromkeys(named, marker[0]))
    # An [only x] that names no job is prose or a typo, and must not switch everything off.
    if only:
        others = [name for name in names if name not in only]
        left_out = dict.fromkeys(others, next(iter(only.values()))) | left_out
    return {name: f"{marker} in the commit message" for name, marker in left_out.items()}


def _touches(patterns: tuple[str, ...], changed: Collection[str]) -> bool:
    if FILE_NAME in changed:  # the job itself may have changed
        return True
    # The last pattern that matches decides. Git's own rule would let "*" outrank "!docs/".
    rules = [
        (GitIgnoreSpec.from_lines([pattern.removeprefix("!")]), not pattern.startswith("!"))
        for pattern in reversed(patterns)
    ]
    otherwise = patterns[0].startswith("!")
    return any(
        next((wanted for spec, wanted in rules if spec.match_file(path)), otherwise)
        for path in changed
    )
