import random
import resource
import sqlite3
import stat
from contextlib import closing

import pytest
from sqlalchemy import delete, func, select

from service.errors import LockstepError
from service.settings.server import ServerSettings
from service.store import backups, state, tokens
from service.store.builds import Build
from service.store.database import Database, schema
from service.store.repositories import Repo
from service.store.tokens import Scope, Token
from tests.support.dashboard import Scene
from tests.support.postgres import on_both, on_postgres
from tests.support.service import InProcess


@pytest.fixture(params=["sqlite", "postgres"])
def new_env(request, server_env, tmp_path):
    """Of another machine: an empty database, and no mirrors."""
    env = {k: v for k, v in server_env.items() if k != "LOCKSTEP_DATABASE_URL"}
    if request.param == "postgres":
        env["LOCKSTEP_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    return env | {"LOCKSTEP_DATA_DIR": str(tmp_path / "new")}


@pytest.fixture
def new(new_env):
    url = new_env.get("LOCKSTEP_DATABASE_URL")
    opened = Database.open(ServerSettings(data_dir=new_env["LOCKSTEP_DATA_DIR"], database_url=url))
    yield opened
    opened.engine.dispose()


def contents(database):
    with database.read() as session:
        return {
            table.name: sorted(map(repr, session.execute(select(table))))
            for table in schema().sorted_tables
            if table.name not in ("tasks", "remembered")  # a running server goes on changing them
        }


def add_token(database):
    with database.write() as session:
        return tokens.create(session, "one", Scope.READ)


@pytest.mark.parametrize(
    "database_url, new_env", [("sqlite", "postgres"), ("postgres", "sqlite")], indirect=True
)
def test_a_restored_server_shows_the_same_and_goes_on(
    server, repo, new, new_env, lockstep, tmp_path
):
    scene = Scene(server, repo, private=True)
    build = scene.pull_request(failing=["test_slow"])
    server.published()
    job = server.jobs(build)[-1]["id"]
    file = server.get(f"/api/jobs/{job}/files")["items"][0]["id"]
    paths = [f"/api/builds/{build['id']}/report", f"/api{scene.series}", f"/api/jobs/{job}/log"]
    paths += [f"/api/jobs/{job}/files/{file}", "/api/repos/acme/kernels/export"]
    shown = [server.request("GET", path).raise_for_status().text for path in paths]

    assert server.run("backup", "backup.db").returncode == 0
    assert stat.S_IMODE((tmp_path / "backup.db").stat().st_mode) == 0o600
    restored = lockstep("restore", "backup.db", env={"LOCKSTEP_DATABASE_URL": ""} | new_env)
    assert restored.returncode == 0, restored.stderr
    assert contents(new) == contents(server.database)
    assert [each.name for each in tmp_path.glob("backup.db*")] == ["backup.db"]

    second = InProcess(tmp_path, new_env, new, server.github)
    second.admin = server.admin
    try:
        assert [second.request("GET", path).text for path in paths] == shown
        source = second.request("GET", "/builds/1/coverage?path=src/scan.py")
        assert "cumsum" in source.text
        scene.server, scene.runner = second, second.scripted(gpus=1, free_gpus=1)
        heads = [scene.first, scene.guilty, scene.last, scene.push("After the restore")]
        assert [each["head"] for each in second.builds(branch="main")] == heads
    finally:
        second.close()


def test_a_stopped_servers_own_file_moves_with_its_journal(database, new, tmp_path):
    token = add_token(database)
    assert (tmp_path / "data/lockstep.db-wal").stat().st_size
    backups.restore(tmp_path / "data/lockstep.db", new, tmp_path)
    with new.read() as session:
        assert tokens.find(session, token)


@on_both
def test_a_deleted_rows_id_is_not_given_again(database, new, tmp_path):
    for _ in range(3):
        add_token(database)
    with database.write() as session:
        session.execute(delete(Token).where(Token.id > 1))
    backups.take(database, tmp_path / "backup.db")
    backups.restore(tmp_path / "backup.db", new, tmp_path)
    add_token(new)
    with new.read() as session:
        assert session.scalar(select(func.max(Token.id))) == 4


@on_postgres
def test_a_backup_is_of_one_instant(database, tmp_path, monkeypatch):
    add_token(database)
    last_id = backups._last_id

    def meanwhile(connection, table):
        if table.name == "repositories":
            with database.write() as session:
                session.add(Repo(id=1, name="a/b", folded_name="a/b", url="", on_github=False))
                session.flush()
                session.add(Build(repository_id=1, key="", trigger="", head="", trusted=True))
        return last_id(connection, table)

    monkeypatch.setattr(backups, "_last_id", meanwhile)
    backups.take(database, tmp_path / "backup.db")
    with closing(sqlite3.connect(tmp_path / "backup.db")) as backup:
        assert backup.execute("SELECT count(*) FROM builds").fetchone() == (0,)


def test_an_older_versions_backup_is_migrated_and_left_as_it_was(new, tmp_path):
    from alembic import command
    from alembic.config import Config
    from sqlalchemy import create_engine, insert

    old, config = tmp_path / "old.db", Config()
    config.set_main_option("script_location", "migrations:")
    engine = create_engine(f"sqlite:///{old}")
    with engine.begin() as config.attributes["connection"]:
        command.upgrade(config, "0001")
        config.attributes["connection"].execute(
            insert(Token).values(name="old", digest="", scope="read")
        )
    engine.dispose()
    before = old.read_bytes()
    backups.restore(old, new, tmp_path)
    assert (len(contents(new)["tokens"]), old.read_bytes()) == (1, before)


def test_nothing_is_overwritten_and_nothing_empty_passes_for_a_backup(database, tmp_path):
    file = tmp_path / "backup.db"
    with pytest.raises(LockstepError, match="probably not the server's"):
        backups.take(database, file)
    add_token(database)
    backups.take(database, file)
    add_token(database)
    with pytest.raises(LockstepError, match="exists already"):
        backups.take(database, file)
    with pytest.raises(LockstepError, match="overwrites nothing"):
        backups.restore(file, database, tmp_path)
    assert len(contents(database)["tokens"]) == 2


def add_noise(database):
    add_token(database)
    with database.write() as session:
        state.remember(session, "noise", random.Random(0).randbytes(2**20).hex())


def test_a_damaged_backup_is_refused_and_nothing_is_restored(database, new, tmp_path):
    add_noise(database)
    backups.take(database, tmp_path / "backup.db")
    whole, empty = (tmp_path / "backup.db").read_bytes(), contents(new)
    for data, said in [
        (b"", "not a Lockstep database"),
        (b"-- PostgreSQL database dump\n" * 99, "not a database"),
        (whole[:-9000], "malformed"),
        (whole[:-100], "cut short"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "has changed since the backup was taken"),
    ]:
        (tmp_path / "damaged.db").write_bytes(data)
        with pytest.raises(LockstepError, match=said):
            backups.restore(tmp_path / "damaged.db", new, tmp_path)
    assert contents(new) == empty


def test_a_backup_that_was_edited_on_purpose_can_be_unsealed(database, new, tmp_path):
    add_noise(database)
    backups.take(database, tmp_path / "backup.db")
    with closing(sqlite3.connect(tmp_path / "backup.db")) as edited:
        edited.executescript("CREATE TABLE notes (text); PRAGMA application_id = 0")
    backups.restore(tmp_path / "backup.db", new, tmp_path)
    assert contents(new) == contents(database)


def test_a_backup_that_was_copied_into_service_can_be_backed_up(database, lockstep, tmp_path):
    add_noise(database)
    (folder := tmp_path / "copied").mkdir()
    backups.take(database, folder / "lockstep.db")
    env = {"LOCKSTEP_DATA_DIR": str(folder)}
    assert lockstep("token", "create", "--scope", "read", env=env).returncode == 0
    assert lockstep("backup", "again.db", env=env).returncode == 0


@on_both
def test_a_full_disk_leaves_no_half_backup(database, server_env, lockstep, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, 2**19))

    add_noise(database)
    database.engine.dispose()
    (tmp_path / "backups").mkdir()
    done = lockstep("backup", "backups/a.db", env=server_env, preexec_fn=small_disk)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "cannot take the backup" in done.stderr
    assert list((tmp_path / "backups").iterdir()) == []
