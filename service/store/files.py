"""Logs and files from jobs, in chunks, so that none is ever whole in memory by accident."""

import io
from collections.abc import Iterator

from sqlalchemy import LargeBinary, delete, func, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.errors import LockstepError
from service.store.builds import Attempt
from service.store.columns import NEVER_REUSE_IDS, Big, Id, Table, owner
from service.store.database import Database

CHUNK_BYTES = 2**20


class LogGap(LockstepError):
    pass


class LogChunk(Table):
    __tablename__ = "log_chunks"

    attempt_id: Mapped[int] = owner("attempts", primary_key=True)
    start: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes] = mapped_column(LargeBinary)


class File(Table):
    __tablename__ = "files"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Id]
    attempt_id: Mapped[int] = owner("attempts", index=True)
    kind: Mapped[str]
    path: Mapped[str]
    size: Mapped[Big] = mapped_column(default=0)
    complete: Mapped[bool] = mapped_column(default=False)


class FileChunk(Table):
    __tablename__ = "file_chunks"

    file_id: Mapped[int] = owner("files", primary_key=True)
    start: Mapped[Big] = mapped_column(primary_key=True)
    data: Mapped[bytes] = mapped_column(LargeBinary)


def append_log(session: Session, attempt: Attempt, offset: int, data: bytes) -> None:
    """Keeps the part of `data` that is new. The attempt must be locked."""
    if offset > attempt.log_size:
        raise LogGap(f"the log has {attempt.log_size} bytes, so it cannot go on at {offset}")
    for start in range(attempt.log_size - offset, len(data), CHUNK_BYTES):
        chunk = data[start : start + CHUNK_BYTES]
        session.add(LogChunk(attempt_id=attempt.id, start=attempt.log_size, data=chunk))
        attempt.log_size += len(chunk)


def read_log(session: Session, attempt_id: int, start: int, end: int) -> bytes:
    mine = LogChunk.attempt_id == attempt_id
    first = session.scalar(select(func.max(LogChunk.start)).where(mine, LogChunk.start <= start))
    if first is None:
        return b""
    chunks = select(LogChunk.data).where(mine, LogChunk.start >= first, LogChunk.start < end)
    return b"".join(session.scalars(chunks.order_by(LogChunk.start)))[start - first : end - first]


def listed(session: Session, attempt_id: int, kind: str | None = None) -> list[File]:
    found = select(File).where(File.attempt_id == attempt_id, File.complete).order_by(File.path)
    return list(session.scalars(found.where(File.kind == kind) if kind else found))


def append_chunk(session: Session, file: File, data: bytes) -> None:
    session.add_all([file, FileChunk(file_id=file.id, start=file.size, data=data)])
    file.size += len(data)


def drop_incomplete(session: Session, attempt_id: int) -> None:
    session.execute(delete(File).where(File.attempt_id == attempt_id, ~File.complete))


def chunks(database: Database, file: File) -> Iterator[bytes]:
    """Holds no connection between chunks, so a slow reader costs nothing."""
    start = 0
    while start < file.size:
        with database.read() as session:
            data = session.get_one(FileChunk, (file.id, start)).data
        yield data
        start += len(data)


def whole(database: Database, file: File) -> bytes:
    data = io.BytesIO()  # a join would hold it twice
    data.writelines(chunks(database, file))
    return data.getvalue()
