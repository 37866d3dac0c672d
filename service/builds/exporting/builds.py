"""What each build's jobs did and found, on any branch, as records."""

import sys
from collections.abc import Iterator
from dataclasses import fields

from sqlalchemy import ColumnElement, exists, select

from service.analysis.comparison import Comparison
from service.analysis.coverage.lines import Totals, spans
from service.analysis.environment import Environment
from service.analysis.measurement import Measurement
from service.analysis.results import Run
from service.analysis.tests import Case
from service.builds import cases, reporting
from service.builds.context import Context
from service.builds.history import judging
from service.git.repository import GitError
from service.reports import benchmarks
from service.reports.coverage import ranges
from service.store.builds import Build, Job, StoredMeasurement
from service.store.cases import StoredCases
from service.store.coverage import BuildCoverage
from service.store.repositories import Repo
from service.store.uploads import Upload
from service.words import moment

JOBS_AT_ONCE = 200
OF_BUILD = ("repository", "build", "branch", "pull_request")
OF_JOB = (*OF_BUILD, "job", "job_id")
JOB = (
    *(*OF_JOB, "commit", "base", "role", "replaced", "trusted", "uploaded"),
    *("state", "exit_status", "message", "attempts", "queued_at", "started_at", "finished_at"),
    *("device", "driver", "toolkit", "interpreter", "packages"),
)
VERDICT = (*OF_JOB, "commit", "base", "device", "benchmark", *benchmarks.COLUMNS[1:])
SAMPLE = (*OF_JOB, "device", "benchmark", "unit", "side", "commit", "generation", "value")
OF_CASE = [each.name for each in fields(Case)]
TEST = (*OF_JOB, "commit", "test", *OF_CASE[1:])
OF_TOTALS = ("lines", "hits", "branches", "branch_hits")
COVERED_FILE = (*OF_BUILD, "commit", "whole", "file", *OF_TOTALS, "missing")

MEASURED = exists().where(StoredMeasurement.job_id == Job.id) | exists().where(
    Upload.job_id == Job.id, Upload.run.is_not(None)
)


def jobs(context: Context, repo: Repo, label: str | None) -> Iterator[tuple[object, ...]]:
    for key, build, job in _each_job(context, repo, label):
        times = (time and moment(time) for time in (job.queued_at, job.started_at, job.finished_at))
        ran_on = job.environment or Environment()
        packages = " ".join(f"{name}=={version}" for name, version in ran_on.packages.items())
        yield (
            *(*key, job.commit, job.base or build.base, job.role, job.replaced, job.trusted),
            *(job.uploaded, job.state, job.exit_status, job.message, job.attempt, *times),
            *(ran_on.device, ran_on.driver, ran_on.toolkit, ran_on.interpreter, packages),
        )


def verdicts(context: Context, repo: Repo, label: str | None) -> Iterator[tuple[object, ...]]:
    for key, _, job in _each_job(context, repo, label, MEASURED):
        if job.uploaded:
            comparison, base = _judged(context, job) or (None, None)
        else:
            comparison, base = reporting.comparison(context.database, job.id), job.base
        if comparison:
            shared = *key, job.commit, base, comparison.environment.device
            yield from ((*shared, *benchmarks.record(row).values()) for row in comparison.rows)


def samples(context: Context, repo: Repo, label: str | None) -> Iterator[tuple[object, ...]]:
    for key, _, job in _each_job(context, repo, label, MEASURED):
        with context.database.read() as session:
            stored = session.get(StoredMeasurement, job.id)
            run = session.scalar(select(Upload.run).filter_by(job_id=job.id))
        rows = _paired(job, stored.measurement) if stored else _uploaded(job, run or Run([]))
        yield from (key + row for row in rows)


def tests(context: Context, repo: Repo, label: str | None) -> Iterator[tuple[object, ...]]:
    reported = exists().where(StoredCases.job_id == Job.id)
    for key, _, job in _each_job(context, repo, label, reported):
        for case in cases.stored(context.database, job.id):
            yield *key, job.commit, *(getattr(case, name) for name in OF_CASE)


def coverage(context: Context, repo: Repo, _: str | None) -> Iterator[tuple[object, ...]]:
    ours = select(Build.id).join(BuildCoverage).where(Build.repository_id == repo.id)
    with context.database.read() as session:
        ids = session.scalars(ours.order_by(Build.id)).all()
    stored = select(Build, BuildCoverage.whole, BuildCoverage.files).join(BuildCoverage)
    for build_id in ids:
        with context.database.read() as session:
            build, whole, files = session.execute(stored.where(Build.id == build_id)).one()
        for path, file in sorted(files.items()):
            totals, missing = Totals.of([file]), ranges(spans(file.misses), sys.maxsize)
            counts = (getattr(totals, name) for name in OF_TOTALS)
            yield *_of_build(repo, build), build.head, whole, path, *counts, missing


def _each_job(
    context: Context, repo: Repo, label: str | None, *where: ColumnElement[bool]
) -> Iterator[tuple[tuple[object, ...], Build, Job]]:
    """Oldest first, each after its values for OF_JOB."""
    ours = select(Job.id).where(Job.repository_id == repo.id, *where).order_by(Job.id)
    with context.database.read() as session:
        ids = session.scalars(ours.filter_by(label=label) if label else ours).all()
    whole = select(Build, Job).join(Job).order_by(Job.id)
    for start in range(0, len(ids), JOBS_AT_ONCE):
        with context.database.read() as session:
            rows = session.execute(whole.where(Job.id.in_(ids[start : start + JOBS_AT_ONCE]))).all()
        for build, job in rows:
            yield (*_of_build(repo, build), job.label, job.id), build, job


def _of_build(repo: Repo, build: Build) -> tuple[object, ...]:
    return repo.name, build.id, build.branch, build.pull_request


def _judged(context: Context, job: Job) -> tuple[Comparison, str | None] | None:
    with context.database.read() as session:
        try:
            return judging.of_upload(context, session, job)
        except GitError:  # its commit is gone, and with it only the aliases
            return judging.of_upload(context, session, job, use_git=False)


def _paired(job: Job, measurement: Measurement) -> Iterator[tuple[object, ...]]:
    device = measurement.head.device
    for row in measurement.benchmarks:
        for number, generation in enumerate(row.generations):
            for side, commit in ("base", job.base), ("head", job.commit):
                for value in getattr(generation, side):
                    yield device, row.name, row.unit, side, commit, number, value


def _uploaded(job: Job, run: Run) -> Iterator[tuple[object, ...]]:
    """A result with no samples gives its value."""
    for row in run.results:
        for value in row.samples or ([] if row.value is None else [row.value]):
            yield run.environment.device, row.name, row.unit, "head", job.commit, None, value
