"""A browser, and a repository that has something to show on every page."""

from dataclasses import replace

import pytest

from tests.support.coverage import lcov
from tests.support.pipelines import branch
from tests.support.programs import need
from tests.support.service import measurement, until

ROOT = "/repos/acme/kernels"
HOSTILE = "<img src=x onerror=alert(1)></script>\"'&"
CONFIG = """
[jobs.bench]
benchmarks = "benchmarks"

[jobs.test]
run = "pytest"
junit = "junit.xml"
coverage = "lcov.info"
artifacts = "*.html"
matrix = { python = ["3.12"], cupy = ["13", "14"] }
"""
SOURCE = f"def scan(x):\n    if x.size:\n        return x.cumsum()\n    return x  # {HOSTILE}\n"
LOG = f"--- Setting up\nhidden at first\n--- Running\n\x1b[31mred\x1b[0m {HOSTILE}\n1%\r100%\n"


def junit(failing=(), retried=()):
    from xml.sax.saxutils import escape, quoteattr

    def case(name, seconds):
        tag = "failure" if name in failing else "flakyFailure" if name in retried else ""
        inside = f"<{tag}>wrong: {escape(HOSTILE)}</{tag}>" if tag else ""
        return f'<testcase name={quoteattr(name)} time="{seconds}">{inside}</testcase>'

    seconds = {"test_quick": 0.01, "test_slow": 9, "test_unsteady": 1, HOSTILE: 2}
    return f"<testsuite>{''.join(case(*each) for each in seconds.items())}</testsuite>".encode()


def timings(**ratios):
    from service.analysis.measurement import Profile

    measured = measurement(**{"array/scan": 1, "array/sort": 1, HOSTILE: 1} | ratios)
    for row in measured.benchmarks:
        if row.name in ratios:
            row.base_profile, row.head_profile = Profile(8e4, 1), Profile(8e4, 3)
    measured.head = replace(measured.head, packages={"cupy": "14.1" if ratios else "14.0"})
    return measured


class Scene:
    """Main has three built commits, and `guilty`, the second, slowed array/scan."""

    def __init__(self, server, repo, private=False):
        self.server, self.repo = server, repo
        repo.commit({"lockstep.toml": CONFIG, "src/scan.py": SOURCE, "benchmarks/a.py": ""})
        self.hub = server.add(repo, private=private)
        self.runner = server.scripted(name="gpu-1", gpus=1, free_gpus=1, tags=["gpu=Test card"])
        self.first = self.push("Add a sort", retried=["test_unsteady"])
        repo.git("tag", "v1.0")
        self.guilty = self.push("Launch three kernels", {"array/scan": 1.3})
        self.last = self.push(f"Tidy {HOSTILE}")
        until(lambda: server.get(f"/api{ROOT}/alerts")["items"], "the alert")
        series = server.get(f"/api{ROOT}/series", benchmark="array/scan")["items"][0]["id"]
        self.series = f"/series/{series}"
        until(lambda: server.get(f"/api{self.series}")["points"]["commit"][2:], "the history")

    def push(self, message, ratios=None, **tests):
        commit = self.repo.commit(message=message)
        self.server.deliver(self.hub.push())
        self.work(until(lambda: self.server.builds(head=commit))[0], ratios or {}, **tests)
        return commit

    def pull_request(self, **tests):
        """It slows array/sort, and adds a fifth line that no test runs. Returns its build."""
        head = branch(self.repo, files={"src/scan.py": SOURCE + "untested()\n"}, message="Re-sort")
        self.server.deliver(self.hub.open_pull("change"))
        self.repo.git("switch", "--quiet", "main")
        [build] = self.server.builds(head=head)
        return self.work(build, {"array/sort": 1.2}, picture="+++--", **tests)

    def work(self, build, ratios, picture="+++-", **tests):
        while lease := self.runner.ask():  # the base's jobs join the queue as the head's end
            if lease.head.commit != build["head"]:
                picture, tests = "+++-", {}
            lease.log(LOG.encode())
            if lease.spec.kind == "benchmarks":
                lease.finish(measurement=timings(**ratios))
                continue
            lease.upload("junit", "junit.xml", junit(**tests))
            lease.upload("coverage", "lcov.info", lcov({"src/scan.py": picture}).encode())
            lease.upload("artifact", "report.html", b"<script>alert(1)</script>")
            lease.finish("failed" if tests.get("failing") else "passed")
        return self.server.concluded(build)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright runs, its thread can start no event loop."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"))


@pytest.fixture
def page(browser):
    """Any console error or dialog fails the test, unless it is taken out of `page.errors`."""
    from playwright.sync_api import expect

    expect.set_options(timeout=45_000)
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.errors = []
        page.on("console", lambda said: said.type == "error" and page.errors.append(said.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("dialog", lambda dialog: (page.errors.append("a dialog"), dialog.dismiss()))
        yield page
    assert page.errors == []
