from service.analysis.drift import Finding
from service.analysis.environment import Difference
from service.reports import drift
from service.reports.drift import Drifted
from service.reports.fitting import LIMIT

MOVED = [Difference("numpy", "2.3.0", "2.4.0"), Difference("six", None, "1.17")]


def test_the_issue_names_the_package_and_its_pin():
    finding = Finding("packages", MOVED, MOVED[:1], {"numpy": "2.3.0"})
    jobs = [Drifted("test", MOVED, finding, ["test_scan"], "http://ci/1")]
    assert drift.title(jobs) == "Scheduled build: test failed with numpy 2.4.0"
    body = drift.body("a" * 40, jobs)
    assert "**Cause:** numpy 2.3.0 → 2.4.0." in body
    assert "```text\nnumpy==2.3.0\n```" in body
    assert "| six | absent | 1.17 |" in body


def test_an_unproven_cause_states_no_pin():
    findings = [None, Finding("flaky", MOVED), Finding("suspected", MOVED, MOVED)]
    jobs = [Drifted("test", MOVED, each) for each in (*findings, Finding("elsewhere", MOVED))]
    assert drift.title(jobs) == "Scheduled build: 4 jobs failed on an unchanged commit"
    body = drift.body("a" * 40, jobs)
    for words in ("running the job again", "is flaky", "Suspected", "No package is the cause"):
        assert body.count(words) == 1
    assert "==" not in body


def test_many_jobs_fit_and_the_rest_are_counted():
    body = drift.body("a" * 40, [Drifted(f"job {n}", MOVED * 100) for n in range(300)])
    assert len(body.encode()) <= LIMIT
    assert body.endswith(f"{300 - body.count('### job')} more jobs did not fit here.")
