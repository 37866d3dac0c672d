"""A private installation of Lockstep, on loopback, for the programs that load or break one."""

import os
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from service.settings.server import ServerSettings
from service.store.database import Database
from tests.support.postgres import Postgres
from tests.support.service import Service
from tests.support.standin.server import StandIn


@contextmanager
def installation(on_postgres):
    """A `Service` with no process yet. Its `postgres` is None, or a cluster with fsync on."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lockstep-perf-")))
        github = stack.enter_context(StandIn())
        cluster = stack.enter_context(closing(Postgres(fsync=True))) if on_postgres else None
        url = cluster and cluster.new_database()
        env = {name: value for name, value in os.environ.items() if "LOCKSTEP_" not in name} | {
            "LOCKSTEP_DATA_DIR": str(folder / "data"),
            "LOCKSTEP_CACHE_DIR": str(folder / "cache"),
            "LOCKSTEP_LOCK_DIR": str(folder / "locks"),
            "LOCKSTEP_GITHUB_URL": github.url,
            "LOCKSTEP_GITHUB_TOKEN": github.token,
            "LOCKSTEP_WEBHOOK_SECRET": github.secret,
            **({"LOCKSTEP_DATABASE_URL": url} if url else {}),
        }
        database = Database.open(ServerSettings(data_dir=folder / "data", database_url=url))
        stack.callback(database.engine.dispose)
        service = Service(folder, env, database, github)
        service.postgres = cluster
        stack.callback(service.http.close)
        try:
            yield service
        finally:
            for process in service.processes:
                process.kill()
                process.wait()
