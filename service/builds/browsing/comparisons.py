"""A job's comparison with its samples, and which two commits a link to a point means."""

import functools

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.builds import reporting
from service.builds.browsing.benchmarks import runs
from service.builds.context import Context
from service.reports.web.comparison import Samples, Table, samples_of
from service.store import points
from service.store.builds import Job, StoredMeasurement
from service.store.database import Database
from service.store.history import StoredRun
from service.store.repositories import NotFound
from service.store.uploads import Upload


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


def run_of(
    session: Session, repository_id: int, commit: str, job: str | None, device: str | None
) -> StoredRun | None:
    ids = [t.id for t in points.tracks(session, repository_id, job) if device in (None, t.device)]
    found = session.scalars(runs(StoredRun.track_id.in_(ids), StoredRun.commit == commit)).all()
    return found[0] if len(found) == 1 else None


def paired_base(session: Session, run: StoredRun) -> str | None:
    """The commit that a runner measured beside it."""
    if not (run.job_id and run.span):
        return None
    return session.scalar(select(Job.base).join(StoredMeasurement).where(Job.id == run.job_id))


def before(session: Session, run: StoredRun) -> str | None:
    earlier = runs(StoredRun.track_id == run.track_id, (run.position, run.id) > points.ORDER)
    return session.scalar(earlier.with_only_columns(StoredRun.commit).limit(1))


@functools.lru_cache(maxsize=16)
def _samples(database: Database, job_id: int) -> Samples:
    with database.read() as session:
        if stored := session.get(StoredMeasurement, job_id):
            return samples_of(stored.measurement)
        run = session.get_one(Upload, job_id).run
    return {each.name: ([], each.samples) for each in run.results} if run else {}
