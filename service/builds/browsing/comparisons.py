"""A job's comparison with its samples, and which two commits a link to a point means."""

import functools
import time

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from service.analysis.comparison import Comparison
from service.builds import reporting
from service.builds.browsing.benchmarks import runs
from service.builds.context import Context
from service.builds.history import comparing
from service.git.repository import COMMIT
from service.reports.web.comparison import Samples, Table, samples_of
from service.store import points
from service.store.builds import Job, StoredMeasurement
from service.store.database import Database
from service.store.history import StoredRun, Track
from service.store.repositories import NotFound, Repo
from service.store.uploads import Upload

SHORTEST_PREFIX = 4
KEPT_SECONDS = 300  # a new run shows at once, and a moved tag or a new alias within this


def of_job(context: Context, job: Job) -> Table:
    comparison = None
    if job.uploaded and not job.replaced:
        shown = reporting.report(context, job.build_id).jobs
        comparison = next((each.comparison for each in shown if each.label == job.label), None)
    elif job.finished:
        comparison = reporting.comparison(context.database, job.id)
    if comparison is None:
        raise NotFound(f"job {job.id} has measured nothing{' yet' * (not job.finished)}")
    return Table(comparison, _samples(context.database, job.id))


def of_commits(
    context: Context, repo: Repo, base: str, head: str, job: str | None, device: str | None
) -> Table:
    """A large suite is slow to judge, and its page, later rows and downloads all need it."""
    with context.database.read() as session:
        ours = select(func.max(StoredRun.id)).join(Track).filter_by(repository_id=repo.id)
        version = session.scalar(ours), time.time() // KEPT_SECONDS
    return Table(_judged(context, repo.id, base, head, job, device, version), {})


def run_of(
    session: Session, repository_id: int, commit: str, job: str | None, device: str | None
) -> StoredRun | None:
    """The newest, unless the name fits several commits or several jobs."""
    tracks = points.tracks(session, repository_id, job)
    jobs = {each.id: each.job for each in tracks if device in (None, each.device)}
    commit = commit.lower()
    whole = COMMIT.fullmatch(commit) or len(commit) < SHORTEST_PREFIX
    named = (
        StoredRun.commit == commit
        if whole
        else StoredRun.commit.startswith(commit, autoescape=True)
    )
    found = session.scalars(runs(StoredRun.track_id.in_(jobs), named)).all()
    return found[0] if len({(run.commit, jobs[run.track_id]) for run in found}) == 1 else None


def paired_base(session: Session, run: StoredRun) -> str | None:
    """The commit that a runner measured beside it."""
    if not (run.job_id and run.span):
        return None
    return session.scalar(select(Job.base).join(StoredMeasurement).where(Job.id == run.job_id))


def before(session: Session, run: StoredRun) -> str | None:
    earlier = runs(StoredRun.track_id == run.track_id, (run.position, run.id) > points.ORDER)
    return session.scalar(earlier.with_only_columns(StoredRun.commit).limit(1))


@functools.lru_cache(maxsize=8)
def _judged(
    context: Context,
    repository_id: int,
    base: str,
    head: str,
    job: str | None,
    device: str | None,
    version: object,
) -> Comparison:
    return comparing.compare(context, context.repo(repository_id), base, head, job, device)


@functools.lru_cache(maxsize=16)
def _samples(database: Database, job_id: int) -> Samples:
    with database.read() as session:
        if stored := session.get(StoredMeasurement, job_id):
            return samples_of(stored.measurement)
        run = session.get_one(Upload, job_id).run
    return {each.name: ([], each.samples) for each in run.results} if run else {}
