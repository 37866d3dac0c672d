"""Validate lockstep.toml, and print the jobs that a commit would get."""

import argparse
import json
import os
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from service.cli.columns import print_columns
from service.cli.main import FINE
from service.cli.options import add_format_option
from service.errors import LockstepError
from service.formats.bounds import read_file
from service.git.repository import GitError, Repository
from service.pipeline.config import (
    BENCHMARK_FOLDER,
    FILE_NAME,
    MAX_BYTES,
    Config,
    ConfigError,
    has_benchmarks,
    load,
    measuring_jobs,
)
from service.pipeline.plan import PlannedJob, plan
from service.pipeline.schema import Event
from service.pipeline.triggers import Trigger, matches
from service.pipeline.values import suggestion
from service.words import plural


@dataclass(frozen=True)
class Subject:
    """The commit, or the files on disk, under check."""

    data: bytes | None
    files: Collection[str]
    message: str = ""
    repository: Repository | None = None
    commit: str | None = None  # None: the working tree


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "path", nargs="?", type=Path, metavar="PATH", help="the file; by default this checkout's"
    )
    source.add_argument("--commit", metavar="REF", help="read the file and message of this commit")
    parser.add_argument(
        "--base", metavar="REF", help="the target branch, for path filters and the base's rules"
    )
    parser.add_argument(
        "--event", choices=get_args(Event), type=str.lower, help="by default pull_request"
    )
    parser.add_argument("--branch", default="", help="the branch that is pushed to or targeted")
    parser.add_argument("--tag", default="", help="plan for this git tag")
    parser.add_argument("--schedule", default="", metavar="NAME", help="plan for this schedule")
    parser.add_argument("--draft", action="store_true", help="the pull request is a draft")
    parser.add_argument("--message", help="a commit message, for its [skip] and [only] markers")
    add_format_option(parser, "table", "json")


def run(arguments: argparse.Namespace) -> int:
    subject = _at_commit(arguments.commit) if arguments.commit else _on_disk(arguments.path)
    config = load(subject.data, subject.files)
    base, changed = _base(subject, arguments.base) if arguments.base else (None, None)
    trigger = Trigger(
        event=arguments.event or _implied_event(arguments),
        branch=arguments.branch,
        tag=arguments.tag,
        draft=arguments.draft,
        message=subject.message if arguments.message is None else arguments.message,
        changed_paths=changed,
        schedule=arguments.schedule,
    )
    if trigger.schedule and trigger.schedule not in config.file.schedules:
        fix = suggestion(trigger.schedule, config.file.schedules)
        raise LockstepError(f"no schedule is named {trigger.schedule!r}; {fix}")
    unreleased = trigger.tag and not matches(trigger.tag, config.file.releases.tags)
    jobs = [] if unreleased else plan(config, trigger, base)
    if arguments.format == "json":
        listed = [{"label": job.spec.label, **job.model_dump()} for job in jobs]
        print(json.dumps({"event": trigger.event, "jobs": listed}, indent=2))
    elif jobs:
        rows = (
            (job.spec.label, job.spec.kind, " ".join(job.spec.tags), _plan(job)) for job in jobs
        )
        print_columns(("Job", "Kind", "Tags", "Plan"), rows)
    state = f"There is no {FILE_NAME}" if subject.data is None else f"{FILE_NAME} is valid"
    running = sum(not job.skip for job in jobs)
    outcome = f"{running:,} of {plural(len(jobs), 'job')} would run on {trigger.event}"
    if unreleased:
        outcome = "The tag matches none of releases.tags, so it starts no build"
    print(f"{state}. {outcome}.", file=sys.stderr)
    if not measuring_jobs(config) and has_benchmarks(subject.files):
        fix = f'add [jobs.bench] with benchmarks = ["{BENCHMARK_FOLDER}"]'
        print(f"No job times {BENCHMARK_FOLDER}/: {fix}.", file=sys.stderr)
    if changed is None and any(cell.settings.paths for cell in config.cells):
        print("Path filters were not applied: that takes --base REF.", file=sys.stderr)
    return FINE


def _implied_event(arguments: argparse.Namespace) -> Event:
    return "tag" if arguments.tag else "schedule" if arguments.schedule else "pull_request"


def _at_commit(ref: str) -> Subject:
    repository = Repository.containing(Path.cwd())
    commit = repository.resolve(ref)
    data = repository.read(commit, FILE_NAME)
    return Subject(data, repository.files(commit), repository.message(commit), repository, commit)


def _on_disk(path: Path | None) -> Subject:
    repository, message = None, ""
    with suppress(GitError):
        repository = Repository.containing(Path.cwd())
        # With nothing uncommitted, the files on disk are the last commit, markers and all.
        if not path and not repository.text("--no-optional-locks", "status", "--porcelain"):
            message = repository.message("HEAD")
    place = path or (repository.path if repository else Path.cwd())
    file = place / FILE_NAME if place.is_dir() else place
    data = read_file(file, MAX_BYTES) if path or file.exists() else None
    own = (file.parent / BENCHMARK_FOLDER).rglob("*.py")
    return Subject(data, [os.path.relpath(each, file.parent) for each in own], message, repository)


def _base(subject: Subject, ref: str) -> tuple[Config | None, list[str]]:
    repository = subject.repository or Repository.containing(Path.cwd())
    base = repository.merge_base(subject.commit or "HEAD", ref)
    if base is None:
        raise LockstepError(f"{ref!r} shares no history with this commit")
    if subject.commit:
        changed = repository.changed_paths(base, subject.commit)
    else:
        edited = repository.text("diff", "--name-only", "--no-renames", "-z", base, "--")
        new = repository.text("ls-files", "--others", "--exclude-standard", "-z")
        changed = (edited + new).split("\0")[:-1]
    try:
        return load(repository.read(base, FILE_NAME), repository.files(base)), changed
    except ConfigError:
        return None, changed  # as on the server, a broken base binds nobody


def _plan(job: PlannedJob) -> str:
    if job.skip:
        return f"skipped: {job.skip.reason}"
    spec, statuses = job.spec, job.soft_fail
    facts = [
        "runs",
        job.needs and f"needs {', '.join(job.needs)}",
        job.after and f"after {', '.join(job.after)}",
        statuses and "may fail" + ("" if statuses is True else f" with status {statuses}"),
        spec.gpus and plural(spec.gpus, "GPU"),
        spec.downstream and f"tests {spec.downstream.repository} at {spec.downstream.ref}",
        job.note,
    ]
    return "; ".join(str(fact) for fact in facts if fact)
