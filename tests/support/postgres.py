"""A private Postgres cluster, started on first use, and empty databases of either kind."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.programs import missing


class Postgres:
    """Listens on a socket in its own folder, and on no port."""

    def __init__(self, fsync=False):
        self.fsync = fsync
        on_path = [Path(found).resolve() for found in [shutil.which("initdb")] if found]
        found = on_path or sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.programs = found[-1].parent if found else missing("Postgres")
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.folder = Path(tempfile.mkdtemp(prefix="lockstep-pg-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self.numbers = itertools.count()
        options = ["--username=lockstep", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        subprocess.run(
            [self.programs / "initdb", "--no-sync", *options, "data"],
            cwd=self.folder,
            user=self.user,
            capture_output=True,
            check=True,
        )
        self.start()

    def start(self):
        options = ["-k", self.folder, "-c", "listen_addresses=", "-c", f"fsync={self.fsync}"]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.programs / "postgres", "-D", "data", *options],
                cwd=self.folder,
                user=self.user,
                stderr=log,
            )
        ready = [self.programs / "pg_isready", "--quiet", "-h", self.folder, "-U", "lockstep"]
        while subprocess.run(ready).returncode:
            assert self.process.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.05)

    def stop(self, crash=False):
        """Either way it drops its clients. After a crash, it must recover from its journal."""
        self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, name):
        return f"postgresql://lockstep@/{name}?host={self.folder}"

    def new_database(self):
        """The URL of an empty database."""
        import psycopg

        name = f"test{next(self.numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@pytest.fixture(scope="session")
def postgres():
    cluster = Postgres()
    yield cluster
    cluster.close()


@pytest.fixture
def database_url(request):
    """None, which means SQLite, unless the test is marked `on_postgres` or `on_both`."""
    if getattr(request, "param", "sqlite") == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return None


on_both = pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)
on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


@pytest.fixture
def database(database_url, tmp_path):
    """A migrated `Database`: the one that the `service` fixture's server uses."""
    from service.settings.server import ServerSettings
    from service.store.database import Database

    opened = Database.open(ServerSettings(data_dir=tmp_path / "data", database_url=database_url))
    yield opened
    opened.engine.dispose()
