"""Deletes old logs and files. What was read from them is in other tables, and stays.

Each transaction is small, as on SQLite it holds up every other write.
"""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

from sqlalchemy import Delete, delete, select, tuple_, update

from service.builds.context import Context
from service.store import files, tasks
from service.store.builds import Attempt
from service.store.database import Database
from service.store.deliveries import Delivery
from service.store.files import File, FileChunk, LogChunk
from service.store.queue import Runner

DAY = 24 * 3600
SWEEP_SECONDS = 3600
TURN_SECONDS = 2  # then other tasks get the thread, and a stopping server need not wait
RECORD_DAYS = 30  # for handled deliveries, which GitHub repeats for 3 days, and absent runners
ROWS_AT_ONCE = 500
CHUNKS_AT_ONCE = 32


def begin(context: Context) -> None:
    with context.database.write() as session:
        tasks.request(session, "retention", "")


def sweep(context: Context, _: str) -> float:
    turn_ends = time.monotonic() + TURN_SECONDS
    unfinished = any(time.monotonic() > turn_ends for _ in _steps(context))
    return TURN_SECONDS if unfinished else SWEEP_SECONDS


def _steps(context: Context) -> Iterator[None]:
    database, settings, now = context.database, context.settings, time.time()
    if settings.keep_logs_days:
        yield from _logs(database, now - settings.keep_logs_days * DAY)
    if settings.keep_artifacts_days:
        yield from _files(database, now - settings.keep_artifacts_days * DAY)
    yield from _records(database, now - RECORD_DAYS * DAY)


def _logs(database: Database, before: float) -> Iterator[None]:
    """A notice takes each one's place, so that whatever shows a log says why it is gone."""
    notice = f"This log passed its retention period, and was deleted on {datetime.now(UTC):%F}.\n"
    old = Attempt.finished_at < before, ~Attempt.log_expired, Attempt.log_size > 0
    while True:
        with database.read() as session:
            ids = session.scalars(select(Attempt.id).where(*old).limit(ROWS_AT_ONCE)).all()
        if not ids:
            return
        for id in ids:
            with database.write() as session:
                locked = select(Attempt).filter_by(id=id).with_for_update(key_share=True)
                if attempt := session.scalar(locked):
                    session.execute(delete(LogChunk).filter_by(attempt_id=id))
                    attempt.log_size, attempt.log_expired = 0, True
                    files.append_log(session, attempt, 0, notice.encode())
            yield


def _files(database: Database, before: float) -> Iterator[None]:
    """Hidden first, so that none is ever offered in part."""
    old = select(File.id).join(Attempt).where(Attempt.finished_at < before).order_by(File.id)
    while True:
        with database.read() as session:
            ids = session.scalars(old.limit(ROWS_AT_ONCE)).all()
        if not ids:
            return
        with database.write() as session:
            session.execute(update(File).where(File.id.in_(ids)).values(complete=False))
        key = FileChunk.file_id, FileChunk.start
        some = select(*key).where(FileChunk.file_id.in_(ids)).limit(CHUNKS_AT_ONCE)
        while _deleted(database, delete(FileChunk).where(tuple_(*key).in_(some))):
            yield
        _deleted(database, delete(File).where(File.id.in_(ids)))
        yield


def _records(database: Database, before: float) -> Iterator[None]:
    """A command's key has no slash. It stays, or editing the comment would give it again."""
    handled = Delivery.due_at.is_(None), Delivery.received_at < before, Delivery.key.contains("/")
    some = select(Delivery.id).where(*handled).limit(ROWS_AT_ONCE)
    while _deleted(database, delete(Delivery).where(Delivery.id.in_(some))):
        yield
    _deleted(database, delete(Runner).where(Runner.present_until < before))


def _deleted(database: Database, statement: Delete) -> int:
    with database.write() as session:
        return session.connection().execute(statement).rowcount
