"""Times each route and command on small and usual inputs, and at ten times the usual size.

A route's figure is its slowest request while the site is filled, or the best of three for a GET.
What is left untimed is named at the end.
"""

import argparse
import json
import random
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

import lxml.html

from perf.history import make_commits
from perf.installation import installation
from service.api import app
from service.api.access import PAGE_HEADER
from service.cli.main import summaries
from service.git.mirror import Mirror
from service.protocol.job import JobSpec
from service.store.builds import Build, Job
from tests.support.bench import BENCHMARK, LIBRARY
from tests.support.coverage import lcov
from tests.support.dashboard import timings
from tests.support.history import result_file
from tests.support.pipelines import BENCH, ONE_JOB, branch, fork, junit
from tests.support.programs import LOCKSTEP
from tests.support.repos import Repo
from tests.support.routes import Site, served

NAME, API = "acme/kernels", "/api/repos/acme/kernels"
LOG_LINE = b"PASSED tests/test_kernels.py::test_scan[float32-1048576] in 0.01 s\n"
HISTORY_ROWS = 88


@dataclass(frozen=True)
class Size:
    benchmarks: int
    tests: int
    files: int  # of source, 200 lines each
    upload_bytes: int  # of a log, and of an artifact
    builds: int
    runs: int  # of imported history

    @property
    def names(self):
        return [f"array/kernel{number}" for number in range(self.benchmarks)]

    @property
    def pictures(self):
        return {f"src/file{number}.py": "++.+-" * 40 for number in range(self.files)}

    @property
    def junit(self):
        return junit(**{f"test_{number}": None for number in range(self.tests)})


SIZES = {
    "small": Size(1, 10, 1, 10**3, 1, 5),
    "usual": Size(88, 5000, 100, 10**6, 500, 200),
    "ten times": Size(880, 50_000, 1000, 10**7, 5000, 2000),
}


class SizedSite(Site):
    def __init__(self, server, repo, size):
        self.size = size
        repo.write(dict.fromkeys(size.pictures, "total += step(1)\n" * 200))
        super().__init__(server, repo)

    def work(self, build, ratios, **_):
        size = self.size
        while lease := self.runner.ask():
            lease.heartbeat()
            lease.log(LOG_LINE * (size.upload_bytes // len(LOG_LINE)))
            if lease.spec.kind == "benchmarks":
                lease.finish(measurement=timings(**dict.fromkeys(size.names, 1) | ratios))
                continue
            lease.upload("junit", "junit.xml", size.junit)
            lease.upload("coverage", "lcov.info", lcov(size.pictures).encode())
            lease.upload("artifact", "report.html", random.randbytes(size.upload_bytes))
            lease.finish()
        return self.server.concluded(build)


class Stopwatch:
    """Notes how long each of a service's requests and commands takes."""

    def __init__(self, service):
        self.service, self.seconds = service, {}
        self.routes = served(app.create(service.context))
        service.http.event_hooks["response"].append(self._note)

    def _note(self, response):
        response.read()
        request = response.request
        if (request.method != "GET" or response.is_redirect) and not response.is_error:
            for (verb, route), found in self.routes.items():
                if verb == request.method and found.path_regex.match(request.url.path):
                    label, took = f"{verb} {route}", response.elapsed.total_seconds()
                    self.seconds[label] = max(took, self.seconds.get(label, 0))

    def get(self, route, path, query, token=True):
        replies = [self.service.request("GET", path, token, params=query) for _ in range(3)]
        assert not any(reply.is_server_error for reply in replies), route
        if not any(reply.is_error for reply in replies):
            self.seconds[f"GET {route}"] = min(each.elapsed.total_seconds() for each in replies)

    @contextmanager
    def timing(self, label):
        start = time.perf_counter()
        yield
        self.seconds[label] = time.perf_counter() - start

    def run(self, *arguments, **options):
        with self.timing(f"lockstep {arguments[0]}"):
            done = self.service.run(*arguments, **options)
        assert done.returncode < 2, done.stderr


def add_old_builds(service, count):
    with service.database.write() as session:
        ended = {"repository_id": 1, "trusted": True, "finished_at": 0}
        builds = [
            Build(
                key=f"old/{n}", trigger="pull_request", pull_request=n + 9, head=f"{n:040}", **ended
            )
            for n in range(count)
        ]
        for build in builds:
            build.state, build.conclusion = "finished", "success"
        session.add_all(builds)
        session.flush()
        same = {"label": "test", "spec": JobSpec(name="test"), "state": "passed", **ended}
        session.add_all(Job(build_id=build.id, commit=build.head, **same) for build in builds)


def write_inputs(folder, size, commits):
    def benches():
        rows = range(HISTORY_ROWS)
        return [{"name": f"row{n}", "value": random.gauss(100, 1), "unit": "ns"} for n in rows]

    runs = [
        {"commit": {"id": commit}, "date": n, "tool": "customSmallerIsBetter", "benches": benches()}
        for n, commit in enumerate(commits)
    ]
    (folder / "data.js").write_text(json.dumps({"entries": {"suite": runs}}))
    (folder / "results.json").write_bytes(result_file(dict.fromkeys(size.names, 100)))
    (folder / "junit.xml").write_bytes(size.junit)
    (folder / "lcov.info").write_text(lcov(size.pictures))


def time_commands(watch, site):
    folder, checkout = site.server.folder, site.repo.path
    watch.run("import", NAME, "data.js", "--job", "imported")
    watch.run("export", NAME)
    watch.run("compare", "results.json", "results.json")
    watch.run("inspect", "junit.xml")
    watch.run("coverage", folder / "lcov.info", "--base", site.first, cwd=checkout)
    watch.run("check", cwd=checkout)
    watch.run("init", "--print", cwd=checkout)
    where = "--job", "elsewhere", "--commit", site.last, "--branch", "main"
    watch.run("upload", NAME, *where, "results.json", "junit.xml", "lcov.info")
    watch.run("submit", NAME, "--no-wait")
    watch.run("repo", "list")
    watch.run("token", "create", "--scope", "read")
    watch.run("secret", "set", NAME, "KEY", input="value")
    watch.run("backup", "copy")
    empty = {"LOCKSTEP_DATA_DIR": str(folder / "restored")}
    if site.server.postgres:
        empty["LOCKSTEP_DATABASE_URL"] = site.server.postgres.new_database()
    watch.run("restore", "copy", env=empty)


def time_routes(watch, site):
    service = site.server
    [longest] = service.get(f"{API}/series", benchmark="row0")["items"]
    for verb, route in sorted(watch.routes):
        if verb == "GET":
            token = site.lease.token if route.startswith("/api/attempt") else True
            watch.get(route, site.path(route, series_id=longest["id"]), site.query(route), token)
    with (service.folder / "junit.xml").open("rb") as file:
        query = {"job": "tests elsewhere", "commit": site.last}
        service.request("POST", f"{API}/uploads", params=query, files={"file": file})
    push = site.hub.push()
    service.http.post(f"{service.url}/webhook", content=push.body, headers=push.headers)
    build = f"/api/builds/{site.pull_request()['id']}"
    for action in ("accept", "rerun", "cancel"):
        service.post(f"{build}/{action}")
    service.post(f"{API}/builds")
    service.post(f"/api/alerts/{site.values['alert_id']}/dismiss")


def time_browser_flows(site):
    """Each step works only once. The App is made last, as it changes how the server publishes."""
    service, own_page = site.server, {PAGE_HEADER: "1"}
    service.request("POST", "/sign-in", None, json={"token": service.admin}, headers=own_page)
    service.request("POST", "/sign-out", None, headers=own_page)
    page = service.request("POST", "/setup/github", None, data={"token": service.admin})
    [form] = lxml.html.fromstring(page.text).forms
    service.http.get(service.http.post(form.action, data=dict(form.fields)).headers["location"])
    service.request("GET", "/sign-in/github/start", None, follow_redirects=True)
    service.http.cookies.clear()


def time_a_fork(watch, site):
    """From its approval to a runner's first checkout, which fetches every commit."""
    service = site.server
    head, opened = fork(site.repo, site.hub, {"lockstep.toml": ONE_JOB})
    service.deliver(opened)
    service.post(f"/api/builds/{service.builds(head=head)[0]['id']}/approve", commit=head)
    with watch.timing("POST /api/attempt/git/{side}/git-upload-pack"):
        Mirror(service.folder / "fetched").fetch(
            service.url + site.lease.head.url, token=site.lease.token
        )


def time_work(watch, site):
    """The commands that serve or measure, with as little to do as the repository allows."""
    service, repo = site.server, site.repo
    for build in service.builds():
        if build["state"] == "open":
            service.post(f"/api/builds/{build['id']}/cancel")
    good = branch(repo, "timed", {"lockstep.toml": ONE_JOB + BENCH, **library(100)})
    service.post(f"{API}/builds", ref="timed", base="timed", jobs=["test"])
    with watch.timing("lockstep runner"):
        assert service.start_runner("--once").wait() == 0
    repo.commit(library(200))
    watch.run("bench", "--base", good, "--backend", "cpu", cwd=repo.path)
    watch.run("bisect", good, "--backend", "cpu", cwd=repo.path)
    watch.run("doctor", "--backend", "cpu", "-k", "array/broadcast launch")
    watch.run("demo")
    service.kill()
    with watch.timing("lockstep serve"):
        service.start()
        service.request("GET", "/ready").raise_for_status()


def library(microseconds):
    return {"lib.py": LIBRARY.format(microseconds), "benchmarks/a.py": BENCHMARK}


def measure(size, on_postgres):
    with installation(on_postgres) as service:
        service.env |= {"LOCKSTEP_LEASE_SECONDS": "3600", "LOCKSTEP_REQUESTS_PER_MINUTE": "0"}
        watch, repo = Stopwatch(service), Repo(service.folder / "repo")
        write_inputs(service.folder, size, make_commits(service.folder / "past", size.runs))
        repo.git("pull", "--quiet", service.folder / "past", "main")
        site = SizedSite(service, repo, size)
        add_old_builds(service, size.builds)
        time_commands(watch, site)
        time_routes(watch, site)
        time_a_fork(watch, site)
        time_work(watch, site)
        time_browser_flows(site)
        return watch.seconds, [" ".join(route) for route in watch.routes]


def help_seconds():
    start = time.perf_counter()
    subprocess.run([*LOCKSTEP, "--help"], capture_output=True, check=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    on_postgres, columns = parser.parse_args().postgres, []
    for size in SIZES.values():
        seconds, routes = measure(size, on_postgres)
        columns.append(seconds)
    print(f"| Milliseconds | {' | '.join(SIZES)} |\n|---|--:|--:|--:|")
    timed = set.intersection(*map(set, columns))
    for label in sorted(timed, key=columns[-1].get, reverse=True):
        print(f"| `{label}` | {' | '.join(f'{each[label] * 1e3:,.0f}' for each in columns)} |")
    print(f"\nlockstep --help: {min(help_seconds() for _ in range(10)) * 1e3:.0f} ms")
    everything = {*routes, *(f"lockstep {command}" for command in summaries())}
    print(f"Not timed: {', '.join(sorted(everything - timed)) or 'nothing'}")


if __name__ == "__main__":
    main()
