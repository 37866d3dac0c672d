"""Times each page of the dashboard: the server's answer, its size, and Chromium's drawing.

    python -m perf.dashboard [--postgres] [--keep FOLDER]

One repository has 10,000 runs of 100 benchmarks, and one has 100 runs of 5,000. A third has
builds with 5,000 paired benchmarks, 5,000 tests, 1,000 covered files and a 50 MB log.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import psutil
from playwright.sync_api import Browser, sync_playwright
from sqlalchemy import func, select

from perf.history import fill, make_commits, serving, timings
from service.builds import registering
from service.builds.context import Context
from service.settings.server import ServerSettings
from service.store import tokens
from service.store.alerts import Step
from service.store.builds import Job
from service.store.history import Series, StoredRun, Track
from service.store.repositories import Repo
from service.store.tasks import Task
from tests.support.coverage import lcov
from tests.support.postgres import Postgres
from tests.support.repos import Repo as Checkout
from tests.support.service import Scripted, measurement, until

HISTORIES = {"long": (10_000, 100), "wide": (100, 5000)}
SUITE, TESTS, TEST_RUNS, FILES, LOG_BYTES = 5000, 5000, 10, 1000, 50_000_000
REPEATS = 5
CONFIG = """
[jobs.bench]
benchmarks = "builtin"
[jobs.test]
run = "pytest"
junit = "junit.xml"
coverage = "lcov.info"
"""
# When the page has loaded, its scripts have drawn, and the browser has painted that.
DRAWN = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    while (document.querySelector(".chart:empty, .log:empty")) await frame();
    await frame(), await frame();
    return performance.now();
}"""


def add_builds(context: Context, folder: Path, client: httpx.Client) -> None:
    checkout = Checkout(folder / "built")
    pictures = {f"src/part{n // 50}/file{n}.py": "++.+-" * 100 for n in range(FILES)}
    checkout.commit({"lockstep.toml": CONFIG} | dict.fromkeys(pictures, "total += step(1)\n" * 500))
    registering.add(context, "perf/built", str(checkout.path), private=False)
    with context.database.write() as session:
        token = tokens.create(session, "perf", tokens.Scope.RUNNER)
    runner = Scripted(client, str(client.base_url).rstrip("/"), token, {"name": "perf"})
    cases = "".join(f'<testcase name="test_{n}" time="{n / 1000}"/>' for n in range(TESTS))
    line = b"\x1b[32mPASSED\x1b[0m tests/test_kernels.py::test_scan[float32-1048576] in 0.01 s\n"
    for remaining in reversed(range(TEST_RUNS)):
        checkout.commit()
        jobs = ["test"] if remaining else []
        client.post("/api/repos/perf/built/builds", json={"jobs": jobs}).raise_for_status()
        while lease := runner.ask():
            if lease.spec.kind == "benchmarks":
                ratios = {f"array/kernel{n}": 1 if n % 100 else 1.2 for n in range(SUITE)}
                lease.log(line * (LOG_BYTES // len(line)))
                lease.finish(measurement=measurement(**ratios))
            else:
                lease.upload("junit", "junit.xml", f"<testsuite>{cases}</testsuite>".encode())
                lease.upload("coverage", "lcov.info", lcov(pictures).encode())
                lease.finish()

    def settled() -> bool:
        with context.database.read() as session:
            working = Task.kind.in_(["conclude", "record", "examine", "alert"])
            return not session.scalar(select(Task.kind).where(working))

    until(settled, "the builds to be analysed", 900)


def add_everything(context: Context, folder: Path, env: dict[str, str]) -> None:
    for name, (runs, benchmarks) in HISTORIES.items():
        commits = make_commits(folder / name, runs)
        repo = registering.add(context, f"perf/{name}", str(folder / name), private=False)
        fill(context, repo, commits, timings(runs, benchmarks))
    with context.database.write() as session:
        token = tokens.create(session, "perf", tokens.Scope.WRITE)
    with serving(["service", "serve"], env | {"LOCKSTEP_LEASE_SECONDS": "900"}, token) as client:
        add_builds(context, folder, client)


def pages(context: Context) -> dict[str, str]:
    found = {"repositories": "/"}
    with context.database.read() as session:
        for name in HISTORIES:
            root = f"/repos/perf/{name}"
            track = session.scalar(select(Track.id).join(Repo).where(Repo.name == f"perf/{name}"))
            runs = select(StoredRun.commit).filter_by(track_id=track).order_by(StoredRun.position)
            commits = session.scalars(runs).all()
            step = session.scalars(select(Step).join(Series).filter_by(track_id=track)).first()
            assert step
            found |= {
                f"{name}: overview": root,
                f"{name}: regressions": f"{root}/alerts",
                f"{name}: alert": f"/alerts/{step.alert_id}",
                f"{name}: benchmarks": f"{root}/benchmarks",
                f"{name}: series": f"/series/{step.series_id}",
                f"{name}: its chart's data": f"/series/{step.series_id}?data=1",
                f"{name}: two commits": f"{root}/compare?base={commits[50]}&head={commits[-1]}",
                f"{name}: badge": f"{root}/badges/benchmarks.svg",
            }
        bench = session.scalars(select(Job).filter_by(label="bench", state="passed")).one()
        test = session.scalar(select(func.max(Job.id)).filter_by(label="test"))
    root, build = "/repos/perf/built", f"/builds/{bench.build_id}"
    return found | {
        "built: overview": root,
        "built: builds": f"{root}/builds",
        "built: build": build,
        "built: comparison": f"/jobs/{bench.id}/comparison",
        "built: 50 MB log": f"/jobs/{bench.id}",
        "built: a job's tests": f"/jobs/{test}/tests",
        "built: tests": f"{root}/tests",
        "built: one test": f"{root}/tests?test=test_1",
        "built: coverage": f"{build}/coverage",
        "built: source": f"{build}/coverage?path=src/part0/file0.py",
        "runners": "/runners",
    }


def answer(client: httpx.Client, server: psutil.Process, path: str) -> list[float]:
    """Milliseconds for the first request and a later one: by the clock, then of the processor."""

    def timed() -> float:
        began = time.perf_counter()
        client.get(path).raise_for_status()
        return 1000 * (time.perf_counter() - began)

    def used() -> float:
        return 1000 * sum(server.cpu_times()[:4])

    start, first, middle = used(), timed(), used()
    later = statistics.median(timed() for _ in range(REPEATS))
    return [first, later, middle - start, (used() - middle) / REPEATS]


def drawing(browser: Browser, url: str) -> list[float]:
    """With an empty cache: ms until it is painted, its process's processor ms, and KB sent."""
    with browser.new_context() as fresh:
        page = fresh.new_page()
        tools = fresh.new_cdp_session(page)
        tools.send("Performance.enable")
        page.goto(url)
        drawn = page.evaluate(DRAWN)
        used = {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}
        sizes = page.evaluate("performance.getEntries().map((each) => each.transferSize ?? 0)")
    return [drawn, 1000 * used["ProcessTime"], sum(sizes) / 1000]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    store = parser.add_mutually_exclusive_group()
    store.add_argument("--postgres", action="store_true", help="in place of SQLite")
    store.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the data, or use it again")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        env, url = {"LOCKSTEP_DATA_DIR": str(folder / "data"), "LOCKSTEP_LOG_LEVEL": "error"}, None
        if arguments.postgres:
            postgres = stack.enter_context(closing(Postgres()))
            env["LOCKSTEP_DATABASE_URL"] = url = postgres.new_database()
        is_new = not (folder / "data").exists()
        context = Context.open(ServerSettings(data_dir=folder / "data", database_url=url))
        if is_new:
            add_everything(context, folder, env)
        if arguments.postgres:  # as autovacuum would have done by now
            with context.database.write() as session:
                session.connection().exec_driver_sql("ANALYZE")

        client = stack.enter_context(serving(["service", "serve"], env))  # with nothing cached
        [server] = [each for each in psutil.Process().children() if "serve" in each.cmdline()]
        paths = pages(context)
        rows = {name: answer(client, server, path) for name, path in paths.items()}
        playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        address = str(client.base_url).rstrip("/")
        drawing(browser, address)  # its first page also starts its helper processes
        print("| Page | First | Later | First, CPU | Later, CPU | Drawn | Browser's CPU | KB |")
        print("|---|" + "--:|" * 7)
        for name, path in paths.items():
            is_page = not path.endswith(("data=1", ".svg"))
            figures = rows[name] + (drawing(browser, address + path) if is_page else [])
            cells = [f"{figure:,.0f}" for figure in figures] + [""] * (7 - len(figures))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
