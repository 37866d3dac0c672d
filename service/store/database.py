"""Connections and transactions, on Postgres or SQLite."""

import importlib
import pkgutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from sqlalchemy import (
    URL,
    Engine,
    MetaData,
    create_engine,
    event,
    func,
    inspect,
    make_url,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.orm import Session

import migrations
import service.store
from service.errors import LockstepError
from service.settings.server import ServerSettings
from service.store.columns import Table

BUSY_SECONDS = 30
SILENCE_SECONDS = 30  # after which Postgres and a server each take the other for dead
READ_ONLY = "25006"  # what Postgres says after a failover, and some hosts when their disk is full
MIGRATION_LOCK = 0x6C6F636B  # any number that every server agrees on

INSERTS: dict[str, Callable[[type[Table]], postgresql.Insert | sqlite.Insert]] = {
    "postgresql": postgresql.insert,
    "sqlite": sqlite.insert,
}

Row = TypeVar("Row", bound=Table)


class Unavailable(LockstepError):
    """The transaction is stored whole or not at all, and may work later."""


class Database:
    def __init__(self, url: URL) -> None:
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = _sqlite(url) if self.is_sqlite else _postgres(url)
        self.listeners: dict[str, Callable[[], None]] = {}  # see `announce`
        # SQLite's own waiting sleeps in growing steps; a lock hands over at once.
        self._turn: AbstractContextManager[Any] = (
            threading.RLock() if self.is_sqlite else nullcontext()
        )

    @classmethod
    def open(cls, settings: ServerSettings) -> "Database":
        """The configured database, migrated to the current schema."""
        settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
        if settings.database_url:
            database = cls(_postgres_url(settings.database_url.get_secret_value()))
        else:
            path = settings.data_dir / "lockstep.db"
            if not path.exists():
                path.touch(mode=0o600)  # SQLite gives its journal files the same mode
            database = cls(URL.create("sqlite", database=str(path)))
        database.migrate()
        return database

    def migrate(self) -> None:
        if self._is_current():  # Alembic is slow to load, and would stay in a server's memory
            return
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", "migrations:")
        with self._alone(), self.write() as session:
            if not self.is_sqlite:
                session.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            config.attributes["connection"] = session.connection()
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise LockstepError(f"a newer Lockstep made this database ({error})") from None

    def _is_current(self) -> bool:
        """A migration's file is named for its revision."""
        scripts = Path(migrations.__path__[0]).glob("versions/[0-9]*.py")
        newest = max(script.name.partition("_")[0] for script in scripts)
        # SQLite may refuse connections that race to put a new file in WAL mode.
        with self._alone(), self.read() as session:
            if not inspect(session.connection()).has_table("alembic_version"):
                return False
            return bool(session.scalar(text("SELECT version_num FROM alembic_version")) == newest)

    def _alone(self) -> AbstractContextManager[Any]:
        return FileLock(Path(f"{self.url.database}.lock")) if self.is_sqlite else nullcontext()

    @contextmanager
    def read(self) -> Iterator[Session]:
        try:
            with Session(self.engine, expire_on_commit=False) as session:
                yield session
        except DBAPIError as error:
            demoted = getattr(error.orig, "sqlstate", None) == READ_ONLY
            if not (isinstance(error, OperationalError) or error.connection_invalidated or demoted):
                raise
            if demoted:  # a new connection may find the new primary
                self.engine.dispose()
            cause = str(error.orig).partition("\n")[0]
            raise Unavailable(f"the database is not available: {cause}") from error

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction. Keep git and HTTP out of it: on SQLite it holds the only write lock."""
        with self._turn, self.read() as session:
            # A server that freezes, or whose host vanishes, must not keep its locks from others.
            limit = f"SET LOCAL idle_in_transaction_session_timeout = '{SILENCE_SECONDS}s'"
            session.connection().exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else limit)
            yield session
            session.flush()
            for _, last_step in sorted(session.info.get("last", {}).items()):
                last_step()
            session.commit()
        for topic in session.info.get("topics", ()):
            if listener := self.listeners.get(topic):
                listener()


def announce(session: Session, topic: str) -> None:
    """Wakes this process's listener after the commit. Other processes find out by looking."""
    session.info.setdefault("topics", set()).add(topic)


def do_last(session: Session, order: tuple[Any, ...], step: Callable[[], None]) -> None:
    """Just before the commit, sorted by `order`. Of two steps with one order, the later runs."""
    session.info.setdefault("last", {})[order] = step


def locked(session: Session, table: type[Row], id: int) -> Row:
    """The row as it is now. No other transaction changes it until this one ends."""
    return session.get_one(table, id, populate_existing=True, with_for_update={"key_share": True})


def insert(session: Session, table: type[Table]) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can say what to do on a conflict."""
    return INSERTS[session.get_bind().dialect.name](table)


def schema() -> MetaData:
    """The tables of every module in this package."""
    for module in pkgutil.iter_modules(service.store.__path__):
        importlib.import_module(f"service.store.{module.name}")
    return Table.metadata


def _postgres_url(given: str) -> URL:
    try:
        url = make_url(given)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise LockstepError(
            "LOCKSTEP_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME;"
            " unset it to use SQLite"
        )
    return url.set(drivername="postgresql+psycopg")


def _postgres(url: URL) -> Engine:
    return create_engine(
        url,
        pool_size=10,
        max_overflow=-1,  # threads nest sessions, so with a cap all could wait for a second one
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={
            "connect_timeout": 10,
            "keepalives_idle": SILENCE_SECONDS // 3,
            "keepalives_interval": SILENCE_SECONDS // 6,
            "tcp_user_timeout": SILENCE_SECONDS * 1000,
        },
    )


def _sqlite(url: URL) -> Engine:
    engine = create_engine(
        url,
        pool_size=10,
        max_overflow=-1,
        hide_parameters=True,
        connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")

    return engine
