"""Times the history over HTTP on Postgres, beside a bare FastAPI and SQLAlchemy floor.

    python -m perf.history [--runs 10000] [--benchmarks 100]

It starts its own Postgres, with fsync off, and a real server. The floor does no analysis and
checks no token: it stores a row for each result, and fetches rows.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import orjson
import sqlalchemy as sa
from fastapi import FastAPI, Response

from service.analysis.environment import Environment
from service.analysis.results import Result
from service.builds import registering
from service.builds.context import Context
from service.builds.history import examining, line
from service.git.repository import Repository
from service.settings.server import ServerSettings
from service.store import history, tokens
from service.store.history import Entry
from service.store.repositories import Repo
from service.store.tasks import Task
from tests.support.postgres import Postgres

NAME, REPEATS = "perf/kernels", 30
HISTORY_TABLES = "runs", "blocks", "series", "steps", "main_commits"
UPLOAD_TABLES = "builds", "jobs", "uploads"
FLOOR = sa.Table(
    "floor",
    sa.MetaData(),
    sa.Column("series", sa.Integer, primary_key=True),
    sa.Column("run", sa.Integer, primary_key=True, index=True),
    sa.Column("value", sa.Double),
)


def floor_app() -> FastAPI:
    app, engine = FastAPI(), sa.create_engine(os.environ["FLOOR_URL"])

    def fetched(condition: sa.ColumnElement[bool]) -> Response:
        with engine.connect() as connection:
            rows = connection.execute(sa.select(FLOOR).where(condition).order_by(FLOOR.c.run))
            return Response(orjson.dumps(list(map(tuple, rows))), media_type="application/json")

    @app.post("/runs/{run}")
    def add(run: int, rows: list[dict[str, Any]]) -> None:
        values = [{"series": i, "run": run, "value": row["value"]} for i, row in enumerate(rows)]
        with engine.begin() as connection:
            connection.execute(FLOOR.insert(), values)

    @app.get("/compare/{base}/{head}")
    def compare(base: int, head: int) -> Response:
        return fetched(FLOOR.c.run.in_([base, head]))

    @app.get("/series/{series}")
    def one_series(series: int) -> Response:
        return fetched(FLOOR.c.series == series)

    return app


def timings(runs: int, benchmarks: int) -> np.ndarray:
    """With 1% of noise, and a step every 1,000 runs in a series."""
    random = np.random.default_rng(0)
    steps = random.normal(0, 0.2, (runs, benchmarks)) * (random.random((runs, benchmarks)) < 1e-3)
    levels = random.uniform(7, 16, benchmarks) + steps.cumsum(axis=0)
    return np.exp(levels + random.normal(0, 0.01, steps.shape))


def name_of(index: int) -> str:
    return f"array/group{index // 10}/kernel{index % 10}"


def make_commits(folder: Path, count: int) -> list[str]:
    folder.mkdir()
    git = Repository(folder)
    git.run("init", "--quiet", "--bare", "--initial-branch=main")
    commit = (
        "commit refs/heads/main\ncommitter Perf <perf@lockstep.invalid> {} +0000\ndata 6\nChange\n"
    )
    script = "".join(commit.format(1_600_000_000 + 3600 * i) for i in range(count))
    git.run("fast-import", "--quiet", stdin=script.encode())
    return git.first_parents("main")


def fill(context: Context, repo: Repo, commits: list[str], values: np.ndarray) -> None:
    """Gives the job `bench` a run for each row of `values`, and finds their steps."""
    line.follow(context, repo, context.fetch(repo))
    for start in range(0, len(values), 500):
        entries = [
            Entry(
                commits[run],
                run,
                1_600_000_000 + 3600 * run,
                [Result(name_of(i), value, higher_is_better=False) for i, value in enumerate(row)],
                Environment(),
            )
            for run, row in enumerate(values[start : start + 500].tolist(), start)
        ]
        with context.database.write() as session:
            track = history.hold_track(session, repo.id, "bench", "")
            history.add(session, track, entries)
    examining.examine(context, str(track.id))


def fill_floor(engine: sa.Engine, values: np.ndarray) -> None:
    FLOOR.create(engine)
    with engine.begin() as connection:
        cursor: Any = connection.connection.cursor()
        with cursor.copy("COPY floor FROM STDIN") as copy:
            for (run, series), value in np.ndenumerate(values):
                copy.write_row((series, run, float(value)))


@contextmanager
def serving(command: list[str], env: dict[str, str], token: str = "") -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [sys.executable, "-m", *command, "--port", str(port)]
    with subprocess.Popen(words, env=os.environ | env, stdout=subprocess.DEVNULL) as server:
        try:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            transport = httpx.HTTPTransport(retries=8)  # until it listens
            url = f"http://127.0.0.1:{port}"
            with httpx.Client(
                base_url=url, headers=headers, transport=transport, timeout=60
            ) as client:
                client.get("/")
                yield client
        finally:
            server.terminate()


def size(engine: sa.Engine, *tables: str) -> int:
    with engine.connect() as connection:
        return sum(connection.scalar(sa.select(sa.func.pg_total_relation_size(t))) for t in tables)


def race(calls: list[Callable[[int], httpx.Response]], wait: Callable[[], None]) -> list[float]:
    """Median milliseconds. The calls take turns, each on a server that has nothing else to do."""
    seconds: list[list[float]] = [[] for _ in calls]
    for repeat in range(REPEATS):
        for call, taken in zip(calls, seconds, strict=True):
            wait()
            began = time.perf_counter()
            call(repeat).raise_for_status()
            taken.append(time.perf_counter() - began)
    return [1000 * statistics.median(each) for each in seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--benchmarks", type=int, default=100)
    arguments = parser.parse_args()
    runs, values = arguments.runs, timings(arguments.runs + REPEATS, arguments.benchmarks)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(closing(Postgres()))
        url = postgres.new_database()
        context = Context.open(ServerSettings(data_dir=folder / "data", database_url=url))
        engine = context.database.engine
        commits = make_commits(folder / "origin", len(values))
        repo = registering.add(context, NAME, str(folder / "origin"))
        fill(context, repo, commits, values[:runs])
        fill_floor(engine, values[:runs])
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
        with context.database.write() as session:
            token = tokens.create(session, "perf", tokens.Scope.WRITE)
        settings = {"LOCKSTEP_DATABASE_URL": url, "LOCKSTEP_DATA_DIR": str(folder / "data")}
        settings["LOCKSTEP_LOG_LEVEL"] = "warning"
        ours = stack.enter_context(serving(["service", "serve"], settings, token))
        bare = ["uvicorn", "--factory", "perf.history:floor_app", "--log-level", "error"]
        floor_url = engine.url.render_as_string(hide_password=False)
        floor = stack.enter_context(serving(bare, {"FLOOR_URL": floor_url}))

        def idle() -> None:
            busy = sa.select(Task.kind).where(Task.due_at < time.time() + 1).limit(1)
            while True:
                with context.database.read() as session:
                    if not session.scalar(busy):
                        return
                time.sleep(0.02)

        files = [
            [{"name": name_of(i), "unit": "ns", "value": value} for i, value in enumerate(row)]
            for row in values[runs:].tolist()
        ]
        api, empty = f"/api/repos/{NAME}", size(engine, *UPLOAD_TABLES)
        races: dict[str, list[Callable[[int], httpx.Response]]] = {
            "Take in a run, ms": [
                lambda n: ours.post(
                    f"{api}/uploads",
                    params={"job": "bench", "commit": commits[runs + n]},
                    files={"file": orjson.dumps(files[n])},
                ),
                lambda n: floor.post(f"/runs/{runs + n}", json=files[n]),
            ],
            "Compare two runs, ms": [
                lambda n: ours.get(
                    f"{api}/compare",
                    params={"base": commits[runs // 2 + n], "head": commits[-1 - n]},
                ),
                lambda n: floor.get(f"/compare/{runs // 2 + n}/{runs + n}"),
            ],
            "One whole series, ms": [
                lambda n: ours.get(f"/api/series/{1 + n % arguments.benchmarks}"),
                lambda n: floor.get(f"/series/{n % arguments.benchmarks}"),
            ],
        }
        figures = {what: race(calls, idle) for what, calls in races.items()}
        kept = size(engine, *HISTORY_TABLES) / values.size
        per_upload = (size(engine, *UPLOAD_TABLES) - empty) / values[runs:].size
        figures["Bytes a result"] = [kept + per_upload, size(engine, "floor") / values.size]

    print(f"{runs:,} runs of {arguments.benchmarks:,} benchmarks; medians of {REPEATS}\n")
    print("| | Lockstep | Floor | Ratio |\n|---|--:|--:|--:|")
    for what, (lockstep, least) in figures.items():
        print(f"| {what} | {lockstep:.1f} | {least:.1f} | {lockstep / least:.1f} |")
    print(f"\nOf those bytes, {kept:.0f} are the history, and the rest the upload and its build.")


if __name__ == "__main__":
    main()
