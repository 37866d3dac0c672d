"""Backups. Each is a SQLite database, whichever kind it was taken from or is restored to."""

import hashlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from service.errors import LockstepError
from service.store.database import Database, Unavailable, schema
from service.store.repositories import Repo
from service.store.tokens import Token

ROWS_AT_ONCE, BLOBS_AT_ONCE = 2000, 32
SEALED, HEADER_BYTES = 0x4C4B4250, 100  # a backup's application_id; SQLite's own header
SEQUENCES = sa.table("sqlite_sequence", sa.column("name"), sa.column("seq"))


def take(database: Database, path: Path) -> None:
    """The database at one instant, while servers run. The file appears only once it is whole."""
    if os.path.lexists(path):
        raise LockstepError(f"{path} exists already, and a backup overwrites nothing")
    if not path.parent.is_dir():
        raise LockstepError(f"there is no folder {path.parent}")
    with database.read() as session:
        if not _in_use(session.connection()):
            raise LockstepError(
                "this database has no repository and no token, so it is probably not the "
                "server's; set LOCKSTEP_DATA_DIR or LOCKSTEP_DATABASE_URL as the server has them"
            )
    with _scratch(path.parent) as partial, _explained("cannot take the backup"):
        if database.is_sqlite:
            _snapshot(Path(str(database.url.database)), partial)
        else:
            with _opened(partial) as copy, copy.write() as into, database.read() as session:
                instant = {"isolation_level": "REPEATABLE READ"}
                _copy(session.connection(execution_options=instant), into.connection())
        with closing(sqlite3.connect(partial)) as finished:
            finished.execute("PRAGMA journal_mode = DELETE")  # one file, even on a read-only disk
            finished.execute(f"PRAGMA application_id = {SEALED}")
            finished.execute(f"PRAGMA user_version = {_checksum(partial)}")
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.rename(path)


def restore(path: Path, database: Database, scratch_dir: Path) -> None:
    """All or nothing, into a database that is not in use. `path` is left as it is."""
    if not path.is_file():
        raise LockstepError(f"there is no file {path}")
    with _scratch(scratch_dir) as copy, _explained(f"cannot restore {path}"):
        with database.read() as session:
            _require_unused(session.connection())
        _snapshot(path, copy)
        with _opened(copy) as backup, backup.read() as session, database.write() as into:
            _require_unused(into.connection())
            _copy(session.connection(), into.connection())


def _in_use(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(sa.exists(Repo.id) | sa.exists(Token.id))))


def _require_unused(connection: sa.Connection) -> None:
    if _in_use(connection):
        raise LockstepError(
            "this database has repositories or tokens, and a restore overwrites nothing; point "
            "LOCKSTEP_DATABASE_URL at an empty database, or LOCKSTEP_DATA_DIR at a new folder"
        )


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".lockstep-", dir=parent) as folder:
        path = Path(folder, "partial.db")
        path.touch(mode=0o600)  # it holds secrets
        yield path


@contextmanager
def _explained(doing: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, DBAPIError, Unavailable) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise LockstepError(f"{doing}: {cause}") from None


@contextmanager
def _opened(path: Path) -> Iterator[Database]:
    """Migrated, so that an older Lockstep's backup can be restored."""
    database = Database(sa.URL.create("sqlite", database=str(path)))
    try:
        database.migrate()
        yield database
    finally:
        database.engine.dispose()


def _snapshot(source: Path, target: Path) -> None:
    """It reads every row, so a file whose structure is damaged fails here."""
    with closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)) as connection:
        ours = "SELECT count(*) FROM sqlite_master WHERE name IN ('alembic_version', 'attempts')"
        if connection.execute(ours).fetchone() != (2,):
            raise LockstepError(f"{source} is not a Lockstep database")
        if source.stat().st_size % connection.execute("PRAGMA page_size").fetchone()[0]:
            raise LockstepError(f"{source} is cut short")  # SQLite would read zeros for the rest
        seal = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_journal_mode"
        mark, checksum, journal = connection.execute(seal).fetchone()
        in_service = journal == "wal"  # a backup that was copied into a server's folder
        if mark == SEALED and not in_service and checksum != _checksum(source):
            raise LockstepError(
                f"{source} has changed since the backup was taken. To restore it as it is, run "
                "`PRAGMA application_id = 0` on it with sqlite3"
            )
        connection.execute("VACUUM INTO ?", [str(target)])


def _checksum(path: Path) -> int:
    """SQLite notices no damage within a value. This leaves out the header, which holds it."""
    with path.open("rb") as file:
        file.seek(HEADER_BYTES)
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:4], signed=True)


def _copy(source: sa.Connection, target: sa.Connection) -> None:
    for table in schema().sorted_tables:
        # Values pass as they are stored: nothing is unpacked.
        types = {each.name: getattr(each.type, "impl_instance", each.type) for each in table.c}
        plain = sa.table(table.name, *map(sa.column, types, types.values()))
        has_blobs = any(isinstance(each, sa.LargeBinary) for each in types.values())
        rows = sa.select(plain).execution_options(
            yield_per=BLOBS_AT_ONCE if has_blobs else ROWS_AT_ONCE
        )
        target.execute(plain.delete())  # such as the tasks of a server that was started on it
        for batch in source.execute(rows).partitions():
            target.execute(plain.insert(), [row._asdict() for row in batch])
        if "id" in types and (last := _last_id(source, table)):
            _set_last_id(target, table, last)


def _last_id(connection: sa.Connection, table: sa.Table) -> int:
    """That of a deleted row counts, as links and tasks may still name it."""
    if connection.dialect.name == "sqlite":
        given = sa.select(SEQUENCES.c.seq).filter_by(name=table.name)
    else:
        given = sa.select(sa.func.pg_sequence_last_value(_sequence(table)))
    highest = connection.scalar(sa.select(sa.func.max(table.c.id)))
    return max(connection.scalar(given) or 0, highest or 0)


def _set_last_id(connection: sa.Connection, table: sa.Table, last: int) -> None:
    if connection.dialect.name != "sqlite":
        connection.execute(sa.select(sa.func.setval(_sequence(table), last)))
    elif table.dialect_options["sqlite"]["autoincrement"]:
        connection.execute(SEQUENCES.delete().filter_by(name=table.name))
        connection.execute(SEQUENCES.insert().values(name=table.name, seq=last))


def _sequence(table: sa.Table) -> sa.Function[str]:
    return sa.func.pg_get_serial_sequence(table.name, "id")
