from dataclasses import replace

import pytest

from service.analysis.comparison import Comparison, Row, Verdict
from service.analysis.coverage.summary import Summary, Target
from service.analysis.environment import Environment
from service.analysis.report import STATUS_LIMIT, JobReport, Report
from service.analysis.tests import Case, classify

HEAD = "a" * 40
PASSED = JobReport("ok", "passed")


def measured(*verdicts, ratio=1.0, measures_project=True, backend="", **details):
    rows = [Row(f"b{n}", Verdict(word), ratio=ratio) for n, word in enumerate(verdicts)]
    comparison = Comparison(rows, Environment(backend), measures_project=measures_project)
    return JobReport("bench", "passed", measures=True, comparison=comparison, **details)


@pytest.mark.parametrize(
    ("job", "conclusion"),
    [
        (JobReport("j", "passed"), "success"),
        (JobReport("j", "passed", soft=True), "success"),
        (JobReport("j", "queued"), "pending"),
        (JobReport("j", "failed"), "failure"),
        (JobReport("j", "failed", fails_on_base=True), "failure"),
        (JobReport("j", "timed_out"), "failure"),
        (JobReport("j", "setup_failed"), "failure"),
        (JobReport("j", "failed", soft=True), "neutral"),
        (JobReport("j", "setup_failed", downstream="o/r@main"), "neutral"),
        (JobReport("j", "infrastructure"), "error"),
        (JobReport("j", "infrastructure", soft=True), "neutral"),
        (JobReport("j", "cancelled"), "error"),
        (JobReport("j", "cancelled", soft=True), "error"),
        (JobReport("j", "blocked"), "error"),
        (JobReport("j", "skipped", skip_cause="paths"), "success"),
        (JobReport("j", "skipped", skip_cause="marker"), "neutral"),
        (JobReport("j", "skipped", skip_cause="marker", required=True), "error"),
        (JobReport("j", "skipped", skip_cause="draft", required=True), "neutral"),
        (JobReport("j", "passed", unreadable=["junit.xml is empty"]), "error"),
        (JobReport("j", "passed", measures=True), "error"),
        (JobReport("j", "passed", tests=classify([Case("t", "failed")])), "failure"),
        (JobReport("j", "passed", tests=classify([Case("t", "passed", flaky=True)])), "success"),
        (JobReport("j", "passed", tests=classify([])), "neutral"),
        (JobReport("j", "passed", tests=classify([Case("t", "skipped")])), "neutral"),
        (measured("unchanged", "inconclusive", "skipped"), "success"),
        (measured("unchanged", "inconclusive", ratio=1.3), "neutral"),
        (measured("skipped", "inconclusive"), "neutral"),
        (measured("removed"), "neutral"),
        (measured(), "neutral"),
        (measured("unchanged", "regressed"), "failure"),
        (measured("regressed", soft=True), "neutral"),
        (measured("regressed", measures_project=False), "neutral"),
        (measured("broken", measures_project=False), "failure"),
    ],
)
def test_what_one_job_makes_of_a_passing_build(job, conclusion):
    assert Report(HEAD, jobs=[PASSED, job]).conclusion == conclusion


@pytest.mark.parametrize(
    ("job", "conclusion"),
    [
        (measured("regressed"), "neutral"),
        (JobReport("j", "failed", restored=True), "neutral"),
        (JobReport("j", "queued", restored=True), "neutral"),
        (JobReport("j", "passed", restored=True, unreadable=["no report"]), "neutral"),
        (JobReport("j", "skipped", skip_cause="marker", required=True), "neutral"),
        (JobReport("j", "queued", required=True), "pending"),
        (measured("regressed", "broken"), "failure"),
        (JobReport("j", "failed"), "failure"),
    ],
)
def test_accepting_covers_only_slowdowns_and_jobs_removed_or_skipped(job, conclusion):
    assert Report(HEAD, jobs=[replace(job, accepted_by="maintainer")]).conclusion == conclusion


@pytest.mark.parametrize(
    ("details", "conclusion", "summary"),
    [
        ({}, "neutral", "No job ran for this commit"),
        ({"error": "bad"}, "error", "The build could not start"),
        ({"superseded_by": "b" * 40, "jobs": [PASSED]}, "error", "Superseded by bbbbbbb"),
        ({"awaiting_approval": True}, "pending", "Waiting for a maintainer to approve aaaaaaa"),
        (
            {"jobs": [JobReport("j", "failed"), JobReport("k", "running"), PASSED]},
            "pending",
            "1 job failed, 1 pending, 1 passed",
        ),
        (
            {"jobs": [measured("unchanged", "inconclusive", "skipped")]},
            "success",
            "1 job passed; 1 benchmark inconclusive, 1 skipped, 1 unchanged",
        ),
        (
            {"jobs": [measured("regressed", measures_project=False, backend="cpu")]},
            "neutral",
            "1 job gave no verdict; "
            "the benchmarks timed the machine, not this repository (CPU back end)",
        ),
        (
            {"jobs": [measured("regressed", "unchanged")]},
            "failure",
            "1 benchmark regressed, 1 unchanged",
        ),
        (
            {"jobs": [PASSED], "coverage": Summary(targets=[Target("patch", 8000, 0, False)])},
            "failure",
            "Coverage target missed; 1 job passed",
        ),
        (
            {"jobs": [PASSED], "coverage": Summary(targets=[Target("patch", 8000, None, None)])},
            "neutral",
            "Coverage target undecided; 1 job passed",
        ),
    ],
)
def test_the_one_line(details, conclusion, summary):
    report = Report(HEAD, **details)
    assert (report.conclusion, report.summary) == (conclusion, summary)


def test_a_crowded_line_still_fits_and_leads_with_the_worst():
    states = ["failed", "cancelled", "running", "blocked", "skipped", "passed"]
    jobs = [JobReport("j", state) for state in states] * 100 + [measured(*Verdict)] * 100
    summary = Report(HEAD, jobs=jobs).summary
    assert len(summary) <= STATUS_LIMIT
    assert summary.startswith("100 benchmarks broken, 100 regressed")
