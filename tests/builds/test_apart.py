"""Work that the server gives to a capped process: large reports, and the search for steps."""

import os
import re
import signal

import psutil
import pytest

from service.builds import apart
from service.errors import LockstepError
from tests.support.history import API
from tests.support.pipelines import ONE_JOB, project

LARGE = apart.SMALL_REPORT_BYTES
TEST_CASES = b"".join(b'<testcase name="t%d"/>' % n for n in range(LARGE // 20))
REPORTS = {
    "tests": b"<testsuite>%b</testsuite>" % TEST_CASES,
    "coverage": b"SF:lib.py\n%bend_of_record\n" % (b"DA:1000,1\n" * (LARGE // 9)),
    "results": b'{"results": [{"command": "a", "times": [%b1]}]}' % (b"1.5," * (LARGE // 3)),
}


def upload(server, repo, data):
    commit = repo.commit({"lib.py": "x = 1\n" * 1000})
    server.add(repo)
    query = {"job": "a", "commit": commit}
    return server.request("POST", f"{API}/uploads", params=query, files={"file": ("big", data)})


@pytest.mark.parametrize("kind", REPORTS)
def test_a_large_report_is_read_whole(server, repo, kind):
    report = server.report({"id": upload(server, repo, REPORTS[kind]).json()["build"]})
    [job] = report["jobs"]
    match kind:
        case "tests":
            assert job["tests"]["passed"] == LARGE // 20
        case "coverage":
            assert report["coverage"]["head"]["hits"] == 1
        case "results":
            assert job["comparison"]["rows"][0]["current"] == 1.5e9


@pytest.mark.parametrize("kind", REPORTS)
def test_one_that_needs_too_much_memory_is_refused(server, repo, kind, monkeypatch):
    monkeypatch.setattr(apart, "MAX_BYTES", 32 * 2**20)
    response = upload(server, repo, REPORTS[kind])
    assert response.status_code == 400
    assert re.search("cannot read .*(32 MiB of|out of|enough) memory", response.json()["detail"])
    assert server.builds() == []


def test_a_job_whose_report_is_refused_does_not_pass(server, repo, monkeypatch):
    monkeypatch.setattr(apart, "MAX_BYTES", 32 * 2**20)
    project(server, repo, ONE_JOB + 'junit = "junit.xml"')
    build, lease = server.post(f"{API}/builds"), server.scripted().take()
    lease.upload("junit", "junit.xml", REPORTS["tests"])
    lease.finish()
    assert server.concluded(build)["conclusion"] == "error"
    assert "memory" in server.report(build)["jobs"][0]["unreadable"][0]


def test_a_large_reports_own_fault_is_named(server, repo):
    response = upload(server, repo, REPORTS["tests"][:-5])
    assert "the test report big: its XML is malformed or cut short" in response.json()["detail"]


def test_endless_work_is_refused(monkeypatch):
    monkeypatch.setattr(apart, "MAX_CPU_SECONDS", 1)
    with pytest.raises(LockstepError, match=r"cannot read it: .* 1 s of processor time"):
        apart.read("it", LARGE + 1, sum, range(10**15))


def test_a_process_that_is_killed_is_the_machines_fault():
    with apart.process() as call, pytest.raises(OSError, match="status -9"):
        call(signal.raise_signal, signal.SIGKILL)


def test_one_process_serves_every_call_and_is_gone_afterwards():
    with apart.process() as call:
        [pid] = {call(os.getpid) for _ in range(3)}
    assert pid != os.getpid()
    assert not psutil.pid_exists(pid)


def test_finding_a_step_loads_nothing_into_the_server(history, service):
    commits = history.commits(16)
    history.fill(commits[:10], scan=100)
    history.fill(commits[10:], scan=200)
    assert [alert["commit"] for alert in history.alerts()] == [commits[10]]
    loaded = " ".join(each.path for each in psutil.Process(service.server.pid).memory_maps())
    assert "numpy" in loaded
    assert "ruptures" not in loaded
