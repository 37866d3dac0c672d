"""A job's coverage reports into the store, and a build's coverage out of it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from service.analysis.coverage.changes import Change, follow, untouched
from service.analysis.coverage.compare import Sides, ambiguity_notes, compare, source_endings
from service.analysis.coverage.lines import Coverage, Totals, merge
from service.analysis.coverage.paths import Targets, locate
from service.analysis.coverage.policy import Policy
from service.analysis.coverage.summary import Summary
from service.builds import apart
from service.builds.context import Context
from service.builds.coverage_jobs import Due, Run, due
from service.builds.planning import valid_config
from service.errors import LockstepError
from service.formats import coverage, diff
from service.git import sources
from service.git.diff import between
from service.git.mirror import Mirror
from service.reports.text import one_line
from service.store import files
from service.store.builds import Attempt, Build, Job, lock
from service.store.coverage import BuildCoverage, JobCoverage
from service.words import plural, short, some


def read(context: Context, job: Job, attempt: Attempt) -> Iterator[JobCoverage]:
    """What a runner uploaded. A report that cannot be read gives a row that says so."""
    if not job.spec.coverage:
        return
    with context.database.read() as session:
        listed = files.listed(session, attempt.id, "coverage")
    mirror = context.mirror_with(context.repo(job.repository_id), job.commit)
    reports = ((each.path, files.whole(context.database, each)) for each in listed)
    try:
        if not listed:
            raise LockstepError(f"no coverage report matches {', '.join(job.spec.coverage)}")
        stored = take(mirror, job.commit, reports)
    except LockstepError as error:
        stored = JobCoverage(errors=[one_line(str(error), 1000)], notes=[], files={})
    stored.job_id = job.id
    yield stored


def take(mirror: Mirror, commit: str, reports: Iterable[tuple[str, bytes]]) -> JobCoverage:
    """One job's reports, each a name and its bytes, as a row that lacks only its `job_id`."""
    paths, names = mirror.files(commit), []
    ambiguous: Targets = {}
    merged: Coverage = {}
    empty = []
    for name, data in reports:
        if not data:
            empty.append(name)
            continue
        reading = apart.read(f"the coverage report {name}", len(data), coverage.read, data, name)
        located = locate(reading, paths)
        merged = _union(merged, located.files)
        ambiguous |= located.ambiguous
        names.append(name)
    # With a report for each process, Julia leaves an empty one for each that only precompiled.
    if empty and not any(path.endswith(".jl") for path in merged):
        raise LockstepError(f"cannot read the coverage report {some(empty)}: it is empty")
    notes = [one_line(note, 1000) for note in ambiguity_notes(ambiguous)]
    if not any(file.lines for file in merged.values()):
        nothing = f"the coverage in {some(names)} is of no file of this repository."
        raise LockstepError(" ".join([nothing, *notes]))
    return JobCoverage(errors=[], notes=notes, files=merged)


def summarise(context: Context, build: Build) -> Summary | None:
    """Worked out again only when a job that counts has changed."""
    with context.database.read() as session:
        jobs = due(session, build)
        stored = session.get(BuildCoverage, build.id)
    if not jobs:
        return None
    if stored and stored.inputs == _digest(build, jobs):
        return stored.summary

    summary, head = _summarise(context, build, jobs)
    totals = Totals.of(head.values())
    row = BuildCoverage(
        build_id=build.id,
        inputs=_digest(build, jobs),
        whole=bool(head) and not summary.partial,
        lines=totals.lines,
        hits=totals.hits,
        summary=summary,
        files=head,
    )
    with context.database.write() as session:
        if due(session, lock(session, build.id)) == jobs:  # else a newer one is on its way
            session.merge(row)
    return summary


def _summarise(context: Context, build: Build, jobs: list[Due]) -> tuple[Summary, Coverage]:
    carried = [job.head.commit for job in jobs if job.carried]
    mirror = context.mirror_with(
        context.repo(build.repository_id), build.head, build.base, *carried
    )
    policy = _policy(mirror, build)
    errors = [f"{job.label}: {error}" for job in jobs for error in job.head.errors]
    try:
        sides, changes = _sides(context, mirror, build, jobs)
    except diff.DiffError as error:
        sides, changes, errors = Sides({}, partial=True), None, [*errors, str(error)]
    summary, head = compare(sides, changes, sources.at_commit(mirror, build.head), policy)
    summary = replace(
        summary,
        errors=errors,
        notes=[*_job_notes(build, jobs), *summary.notes],
        base_name=short(build.base),
        head_name=short(build.head),
    )
    return summary, head


def _sides(
    context: Context, mirror: Mirror, build: Build, jobs: list[Due]
) -> tuple[Sides, list[Change] | None]:
    def load(runs: Iterable[Run]) -> Coverage:
        merged: Coverage = {}
        with context.database.read() as session:
            for run in runs:
                merged = _union(merged, session.get_one(JobCoverage, run.job_id).files)
        return merged

    def changes_between(base: str, head: str, *sides: Coverage) -> list[Change]:
        endings = source_endings(path for side in sides for path in side)
        return diff.read(between(mirror, base, head, endings), f"{short(base)}..{short(head)}")

    ran = [job for job in jobs if job.head.job_id and not job.carried]
    partial = any(job.lacking for job in jobs)
    alone = load(job.head for job in ran if not job.base.job_id)
    if not build.base:
        return Sides(alone, partial=partial), None
    base = load(job.base for job in ran if job.base.job_id)
    head = load(job.head for job in ran if job.base.job_id)
    kept: Coverage = {}
    for run in (job.head for job in jobs if job.carried):
        earlier = load([run])
        earlier = follow(earlier, changes_between(run.commit, build.base, earlier))
        kept = _union(kept, earlier)
    changes = changes_between(build.base, build.head, base, head, alone, kept)
    # A carried job cannot have run the edited lines, so they count for it on neither side.
    followed = follow(kept, changes)
    pair = _union(base, untouched(kept, changes)), _union(head, followed)
    stale = followed.keys() - head.keys() - alone.keys()
    return Sides(_union(pair[1], alone), pair if pair[0] else None, partial, stale), changes


def _union(one: Coverage, other: Coverage) -> Coverage:
    return merge([*one.items(), *other.items()])


def _policy(mirror: Mirror, build: Build) -> Policy:
    """A change can neither lower its own targets nor exclude its way to them."""
    head, base = (
        config.coverage if (config := valid_config(mirror, commit)) else Policy()
        for commit in (build.head, build.base)
    )
    if not build.target:
        return head
    return base if base.gates else Policy(head.exclude, head.markers)


def _job_notes(build: Build, jobs: list[Due]) -> Iterator[str]:
    groups = defaultdict(list)
    for job in jobs:
        if job.carried:
            commit = short(job.head.commit)
            groups[f"Carried forward from {commit} (skipped by a path filter)"].append(job.label)
        elif not job.head.job_id:
            groups[f"Left out on both sides ({job.head.absence})"].append(job.label)
        elif build.base and not job.base.job_id:
            reason = f"Left out of the comparison ({job.base.absence} on the base)"
            groups[reason].append(job.label)
    compared = sum(bool(job.head.job_id and job.base.job_id) for job in jobs)
    if 0 < compared < len(jobs):
        yield f"The project's figures are over {compared:,} of {plural(len(jobs), 'job')}."
    for reason, labels in groups.items():
        yield f"{reason}: {some(labels)}."
    for job in jobs:
        yield from (f"On the base, {job.label}: {error}" for error in job.base.errors)
    yield from dict.fromkeys(note for job in jobs for note in job.head.notes)


def _digest(build: Build, jobs: list[Due]) -> str:
    return hashlib.sha256(repr((build.base, build.target, jobs)).encode()).hexdigest()
