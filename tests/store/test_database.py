import stat
import subprocess

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from service.errors import LockstepError
from service.settings.server import ServerSettings
from service.store import state, tokens
from service.store.database import Database, Unavailable, schema
from tests.support.postgres import on_both, on_postgres
from tests.support.programs import LOCKSTEP


@on_both
def test_migrations_match_the_models(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema()) == []


@on_both
def test_processes_that_start_together_migrate_once(database_url, user_env):
    env = user_env | {"LOCKSTEP_DATABASE_URL": database_url or ""}
    command = [*LOCKSTEP, "token", "create", "--scope", "read"]
    started = [subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [process.wait() for process in started] == [0, 0, 0]


def test_sqlite_files_are_private(database, tmp_path):
    with database.write() as session:
        state.remember(session, "anything", 1)
    kept = [
        tmp_path / "data",
        *(tmp_path / "data").glob("lockstep.db-*"),
        tmp_path / "data/lockstep.db",
    ]
    assert len(kept) == 4
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in kept)


@on_both
def test_a_failed_transaction_stores_nothing(database):
    with pytest.raises(ZeroDivisionError), database.write() as session:
        state.remember(session, "half", 1)
        state.remember(session, "other half", 1 / 0)
    with database.read() as session:
        assert state.recall(session, "half") is None


@on_both
def test_text_that_postgres_refuses_is_stored_alike_on_both(database):
    with database.write() as session:
        tokens.create(session, "a\0b\ud800", tokens.Scope.READ)
    with database.read() as session:
        assert session.scalar(select(tokens.Token.name)) == "a\ufffdb\ufffd"


@on_postgres
def test_an_outage_is_a_clear_error_and_passes(database, postgres):
    postgres.stop()
    try:
        with pytest.raises(Unavailable, match="not available"), database.read() as session:
            state.recall(session, "anything")
    finally:
        postgres.start()
    with database.read() as session:
        assert state.recall(session, "anything") is None


def test_a_full_database_is_a_clear_error(database):
    with pytest.raises(Unavailable, match="full"), database.write() as session:
        session.execute(text("PRAGMA max_page_count = 1"))  # as many as it has now
        state.remember(session, "large", [tokens.mint("noise") for _ in range(2000)])


def test_a_newer_schema_is_refused(database):
    with database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(LockstepError, match="newer Lockstep"):
        database.migrate()


@pytest.mark.parametrize("url", ["mysql://user:hunter2@host/db", "hunter2"])
def test_a_bad_url_is_named_but_not_shown(url, tmp_path):
    with pytest.raises(LockstepError, match="LOCKSTEP_DATABASE_URL") as raised:
        Database.open(ServerSettings(data_dir=tmp_path, database_url=url))
    assert "hunter2" not in str(raised.value)


@on_postgres
def test_a_frozen_server_loses_its_locks(database, monkeypatch):
    monkeypatch.setattr("service.store.database.SILENCE_SECONDS", 1)
    with pytest.raises(Unavailable), database.write() as frozen:
        state.remember(frozen, "contested", "frozen")
        with database.write() as other:
            state.remember(other, "contested", "other")
    with database.read() as session:
        assert state.recall(session, "contested") == "other"


@on_postgres
def test_a_database_that_turned_read_only_is_an_outage(database):
    with database.write() as session:
        session.execute(text("SET default_transaction_read_only = on"))
    with pytest.raises(Unavailable, match="read-only"), database.write() as session:
        state.remember(session, "name", 1)
    with database.write() as session:  # on a new connection
        state.remember(session, "name", 1)
