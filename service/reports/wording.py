"""A Report in plain sentences, which the comment and the terminal share."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from service.analysis.comparison import Verdict
from service.analysis.environment import Difference
from service.analysis.report import JobReport, Report, Standing, acceptable
from service.analysis.tests import Case, Findings
from service.words import plural, some

MOST_DIFFERENCES = 20
ENDINGS = {
    "setup_failed": "set-up failed",
    "timed_out": "timed out",
    "infrastructure": "runner fault, not this commit's",
}


@dataclass(frozen=True)
class Failure:
    """One test, with every job in which it fared alike."""

    name: str
    message: str
    jobs: list[str]


def result(report: Report, job: JobReport) -> str:
    """A few words on how the job stands."""
    standing = report.standing(job)
    if standing is Standing.UNINSTALLABLE:
        return "would not install, so no test ran"
    if job.state == "infrastructure" and job.seconds is None:  # no runner ever had it
        words = "could not start"
    elif job.state != "passed" and standing is not Standing.OWED:
        words = ENDINGS.get(job.state, job.state)
    elif job.comparison and job.comparison.failed:
        words = "broken" if Verdict.BROKEN in job.comparison.counts else "regressed"
    elif job.tests and job.tests.failed:
        words = "exited with 0, but tests failed"
    else:
        words = Standing.ERROR if standing is Standing.SOFT else standing
    suffix = {Standing.SOFT: " (allowed to fail)", Standing.ACCEPTED: " (accepted)"}
    return words + suffix.get(standing, "")


def detail(job: JobReport) -> str:
    on_base = {True: "fails on the base too", False: "passes on the base", None: ""}
    facts = [
        job.downstream and f"tests {job.downstream}",
        job.reason,
        *job.unreadable,
        test_counts([job.tests]) if job.tests else "",
        on_base[job.fails_on_base] if job.state != "passed" else "",
        job.note,
    ]
    return "; ".join(filter(None, facts))


def test_counts(findings: list[Findings]) -> str:
    totals = {
        "failed": sum(each.failed for each in findings),
        "passed": sum(each.passed for each in findings),
        "skipped": sum(each.skipped for each in findings),
        "fixed": sum(each.fixed for each in findings),
    }
    counted = [f"{number:,} {word}" for word, number in totals.items() if number]
    return f"tests: {', '.join(counted) or 'none ran'}"


def failures(jobs: Iterable[JobReport], pick: Callable[[Findings], list[Case]]) -> list[Failure]:
    found: dict[str, Failure] = {}
    for job in jobs:
        for case in pick(job.tests) if job.tests else ():
            found.setdefault(case.name, Failure(case.name, case.message, [])).jobs.append(job.label)
    return list(found.values())


def change(difference: Difference) -> str:
    return f"{difference.name} {difference.previous or 'absent'} → {difference.current or 'absent'}"


def notes(report: Report) -> list[str]:
    """What a reader must know besides the results."""
    said = list(report.notes)
    accepted = (job for job in report.jobs if report.standing(job) is Standing.ACCEPTED)
    said += dict.fromkeys(f"Accepted as known by {job.accepted_by}." for job in accepted)
    held = Counter(job.reason for job in report.jobs if job.skip_cause in ("marker", "draft"))
    said += [f"{plural(count, 'job')} did not run: {reason}." for reason, count in held.items()]
    differing: dict[str, list[str]] = {}
    for job in report.jobs:
        if job.differences and not (job.comparison and job.comparison.differences):
            changes = some([change(each) for each in job.differences], MOST_DIFFERENCES)
            differing.setdefault(changes, []).append(job.label)
    said += [
        f"The environment of {some(labels)} differs from the base's: {changes}."
        for changes, labels in differing.items()
    ]
    return said


def base_age(report: Report) -> str:
    if not report.behind:
        return ""
    return f"{plural(report.behind, 'commit')} behind {report.target or 'the target branch'}"


def next_step(report: Report) -> str:
    """Markdown, with no text from a job."""
    if report.superseded_by:
        return ""
    if report.error:
        return "Fix the error below and push again. `lockstep check` tests the file locally."
    if report.awaiting_approval:
        return (
            "This commit comes from a fork. Someone with write permission reads it, then comments "
            f"`/lockstep approve {report.head}` to run it, with no secrets."
        )
    if not report.takes_commands:
        return ""
    failed = [job for job in report.jobs if report.standing(job) is Standing.FAILED]
    if blamed := [job for job in failed if not acceptable(job)]:
        if all(map(_failed_before, blamed)):
            return "The base fails in the same way: merge a fix from the target branch."
        if all(job.uploaded for job in blamed):
            return "Fix the failures below and push."
        return "Fix the failures below and push, or comment `/lockstep run JOB` to try one again."
    if any(not job.restored for job in failed):
        ours = not all(job.uploaded for job in failed)
        reproduce = "Reproduce it with `lockstep bench -k NAME`. " if ours else ""
        return f"{reproduce}If the slowdown is intended, comment `/lockstep accept`."
    if failed:
        return "If the job is meant to go, comment `/lockstep accept`."
    if report.coverage and report.coverage.failed:
        return "Meet the coverage target below, and push again."
    if Standing.OWED in report.standings:
        return (
            "Before merging, push a commit with no skip marker, or comment `/lockstep run`. "
            "To merge without the skipped jobs, comment `/lockstep accept`."
        )
    if any(job.uploaded and job.state == "waiting" for job in report.jobs):
        return "Wait for the other CI. To merge without its jobs, comment `/lockstep accept`."
    if report.conclusion == "error":
        return "Some results are missing. Comment `/lockstep run` to try again."
    return ""


def _failed_before(job: JobReport) -> bool:
    return bool(job.fails_on_base) and not (job.tests and job.tests.newly_failing)
