"""What a runner may do with its lease, and what happens when an attempt ends."""

import time
from collections.abc import Callable, Iterable
from typing import IO

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from service.builds import baselines, cases, coverage, progress
from service.builds.context import Context
from service.builds.history import recording
from service.errors import LockstepError
from service.protocol.runner import JobResult
from service.store import files, queue, tokens
from service.store.builds import Attempt, Build, Job, StoredMeasurement, lock
from service.store.columns import Table
from service.store.database import locked
from service.store.files import File

MAX_FILES = 10_000
MAX_TOTAL_BYTES = 2 * 2**30
LOST = "lost"

# Each reads what a job left, with no transaction open, and gives rows to store with its result.
# A file that cannot be read is a row that says so, not an exception.
READERS: list[Callable[[Context, Job, Attempt], Iterable[Table]]] = [cases.read, coverage.read]


class Stale(LockstepError):
    def __init__(self) -> None:
        super().__init__("this attempt has ended or expired; stop working on it")


class TooLarge(LockstepError):
    pass


def find(session: Session, token: str) -> Attempt | None:
    return session.scalar(select(Attempt).filter_by(token_digest=tokens.digest(token)))


def hold(session: Session, attempt_id: int) -> Attempt:
    """The attempt, locked, if it still has its lease."""
    attempt = locked(session, Attempt, attempt_id)
    if attempt.expires_at is None:
        raise Stale
    return attempt


def heartbeat(context: Context, attempt: Attempt) -> bool:
    """Extends the lease. Whether the job has been cancelled."""
    with context.database.write() as session:
        hold(session, attempt.id).expires_at = time.time() + context.settings.lease_seconds
        return session.scalar(select(Job.state).filter_by(id=attempt.job_id)) != "running"


def store_file(context: Context, attempt: Attempt, kind: str, path: str, data: IO[bytes]) -> None:
    """A chunk a transaction, so that a large file holds nobody up. It shows only once whole."""
    file = File(attempt_id=attempt.id, kind=kind, path=path, size=0)
    size = data.seek(0, 2)
    data.seek(0)
    while not file.complete:
        with context.database.write() as session:
            hold(session, attempt.id)
            kept = select(func.count(), func.sum(File.size)).filter_by(
                attempt_id=attempt.id, complete=True
            )
            if session.execute(kept.filter_by(kind=kind, path=path)).one()[0]:
                return
            count, total = session.execute(kept).one()
            if count >= MAX_FILES or (total or 0) + size > MAX_TOTAL_BYTES:
                raise TooLarge(
                    f"a job may keep {MAX_FILES:,} files and {MAX_TOTAL_BYTES // 2**30} GiB"
                )
            session.add(file)
            session.flush()
            files.append_chunk(session, file, data.read(files.CHUNK_BYTES))
            file.complete = file.size == size


def accept(context: Context, attempt: Attempt, result: JobResult) -> None:
    """Stores the result once, however often it is sent."""
    if attempt.ending not in (None, LOST):
        return
    with context.database.read() as session:
        job = session.get_one(Job, attempt.job_id)
    ran = result.ending in ("passed", "failed", "timed_out")
    rows = [row for read in READERS if ran for row in read(context, job, attempt)]
    if ran and result.measurement and job.spec.kind != "command":
        rows.append(StoredMeasurement(job_id=job.id, measurement=result.measurement))

    with context.database.write() as session:
        build, job, attempt = _lock_all(session, job.build_id, attempt)
        if attempt.ending == LOST:
            raise Stale
        if attempt.ending:
            return
        _close(session, attempt, result.ending, result.message)
        queue.expect_back(session, attempt.runner, context.settings.lease_seconds)
        if job.state != "running":  # it was cancelled, and stays so
            return
        # A runner that is shutting down also says "cancelled".
        if result.ending in ("infrastructure", "cancelled"):
            _retry(context, session, job, attempt)
        else:
            progress.end(job, result.ending, result.message)
            status = result.exit_status
            job.exit_status = status if status is not None and abs(status) < 2**31 else None
            job.environment = result.measurement.head if result.measurement else result.environment
            session.add_all(rows)
            baselines.provide(session, build, job)
            recording.on_result(session, build, job, result)
        progress.advance(session, build)


def expire(context: Context, attempt: Attempt) -> None:
    with context.database.write() as session:
        build_id = session.scalars(select(Job.build_id).filter_by(id=attempt.job_id)).one()
        build, job, attempt = _lock_all(session, build_id, attempt)
        if attempt.expires_at is None or attempt.expires_at > time.time():
            return
        _close(session, attempt, LOST, f"the runner {attempt.runner} stopped answering")
        if job.state == "running":
            _retry(context, session, job, attempt)
            progress.advance(session, build)


def _lock_all(session: Session, build_id: int, attempt: Attempt) -> tuple[Build, Job, Attempt]:
    return (
        lock(session, build_id),
        locked(session, Job, attempt.job_id),
        locked(session, Attempt, attempt.id),
    )


def _close(session: Session, attempt: Attempt, ending: str, message: str) -> None:
    attempt.ending, attempt.message = ending, message
    attempt.expires_at, attempt.finished_at = None, time.time()
    files.drop_incomplete(session, attempt.id)


def _retry(context: Context, session: Session, job: Job, attempt: Attempt) -> None:
    if job.attempt >= context.settings.max_attempts:
        cause = attempt.message or "its runner gave it up"
        progress.end(job, "infrastructure", f"{cause} (attempt {job.attempt}, the last)")
    else:
        tried = session.scalars(select(Attempt.runner).filter_by(job_id=job.id)).all()
        queue.enqueue(session, job, avoid=tried)
