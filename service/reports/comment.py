"""A Report as the pull request's comment: the verdict, what needs a look, then the rest folded."""

from collections.abc import Callable
from functools import partial

from service.analysis.comparison import Comparison
from service.analysis.report import JobReport, Report, Standing
from service.reports import benchmarks, coverage, wording
from service.reports.fitting import LIMIT, Section, fitted, link, within_bytes
from service.reports.text import markdown, render
from service.words import plural

MARKS = {"pending": "⏳", "success": "✅", "neutral": "⚠️", "failure": "❌", "error": "❗"}
JOB_MARKS = {
    Standing.FAILED: "❌",
    Standing.ERROR: "❗",
    Standing.PENDING: "⏳",
    Standing.BLOCKED: "⛔",
    Standing.OWED: "⏸️",
    Standing.HELD: "⏸️",
    Standing.PASSED: "✅",
    Standing.IRRELEVANT: "⏭️",
}
MOST_JOBS_UNFOLDED = 15
MOST_MESSAGES = 10
MESSAGE_LINES = 12
LEAST_TABLE = 1500  # characters worth giving to one job's table


def comment(report: Report, limit: int = LIMIT) -> str:
    """At most `limit` bytes of UTF-8."""
    return within_bytes(partial(_assemble, report), limit)


def _assemble(report: Report, budget: int) -> str:
    jobs = sorted(report.jobs, key=lambda job: list(Standing).index(report.standing(job)))
    if report.awaiting_approval or report.superseded_by:
        jobs = []
    measured = [(job, job.comparison) for job in jobs if job.comparison]
    notable = [job for job in jobs if _notable(report, job)]
    in_view: list[Section] = [
        partial(_lead, report),
        partial(_each_job, measured, _moved),
        partial(_jobs, report, notable, folded=False),
        partial(_new_failures, jobs),
        partial(_known_failures, jobs),
        partial(_coverage, report),
        partial(fitted, "comment_notes.md", wording.notes(report)),
    ]
    all_told = len(notable) == len(jobs) <= MOST_JOBS_UNFOLDED or len(jobs) == len(measured) == 1
    folded: list[Section] = [
        partial(_jobs, report, [] if all_told else jobs, folded=True),
        partial(_each_job, measured, partial(_table, report, named=len(measured) > 1)),
    ]
    parts = []
    for section in in_view + folded:
        # Half of what is left, so that no flood of one kind hides the next kind.
        text = section(budget if section is folded[-1] else budget // 2)
        budget -= len(text) + 2
        parts.append(text)
    return "\n\n".join(filter(None, parts))


def _lead(report: Report, budget: int) -> str:
    values = {
        "report": report,
        "mark": MARKS[report.conclusion],
        "age": wording.base_age(report),
        "url": link(report.url),
        "step": wording.next_step(report),
    }
    text = render("comment_lead.md", error=(report.error or "")[: budget // 4], **values)
    return text if len(text) <= budget else ""


def _notable(report: Report, job: JobReport) -> bool:
    """Whether it needs a line in view, besides what its benchmarks say."""
    if job.note or job.unreadable or (job.comparison and job.reason):
        return True
    standing = report.standing(job)
    if standing is Standing.PENDING:
        return job.state == "queued" and bool(job.reason)
    told_by_benchmarks = job.comparison and job.state == "passed"
    quiet = (Standing.PASSED, Standing.IRRELEVANT, Standing.HELD, Standing.OWED, Standing.BLOCKED)
    return standing not in quiet and not told_by_benchmarks


def _jobs(report: Report, jobs: list[JobReport], budget: int, folded: bool) -> str:
    rows = [
        {
            "mark": JOB_MARKS.get(report.standing(job), "⚠️"),
            "label": job.label,
            "url": link(job.url),
            "result": wording.result(report, job),
            "detail": wording.detail(job),
        }
        for job in jobs
    ]
    findings = [job.tests for job in jobs if job.tests]
    return fitted(
        "comment_jobs.md",
        rows,
        budget,
        most=None if folded else MOST_JOBS_UNFOLDED,
        folded=folded,
        tests=wording.test_counts(findings) if findings else "",
    )


def _new_failures(jobs: list[JobReport], budget: int) -> str:
    failing = [job for job in jobs if job.tests and job.tests.newly_failing]
    return fitted(
        "comment_failures.md",
        wording.failures(failing, lambda tests: tests.newly_failing),
        budget,
        compared=all(job.tests.compared for job in failing if job.tests),
        excerpt=_excerpt,
        unfolded=MOST_MESSAGES,
    )


def _known_failures(jobs: list[JobReport], budget: int) -> str:
    groups = {
        "already failing on the base": wording.failures(jobs, lambda tests: tests.already_failing),
        "flaky: passed and failed on this commit": wording.failures(jobs, lambda t: t.flaky),
    }
    parts = (
        fitted("comment_known.md", failures, budget // 2 - 2, title=title)
        for title, failures in groups.items()
    )
    return "\n\n".join(filter(None, parts))


def _coverage(report: Report, budget: int) -> str:
    if not report.coverage or report.awaiting_approval or report.superseded_by:
        return ""
    return coverage.markdown(report.coverage, budget)


def _excerpt(message: str) -> str:
    lines = [line for line in message.splitlines() if line.strip()]
    if len(lines) > MESSAGE_LINES:
        lines[MESSAGE_LINES:] = [f"… {plural(len(lines) - MESSAGE_LINES, 'more line')}"]
    return "\n".join(lines)


def _moved(job: JobReport, comparison: Comparison, budget: int) -> str:
    title = f"**Benchmarks** in {markdown(job.label)}: {benchmarks.headline(comparison)}"
    return f"{title}\n\n{benchmarks.moved_markdown(comparison, budget - len(title) - 2)}".strip()


def _table(report: Report, job: JobReport, comparison: Comparison, budget: int, named: bool) -> str:
    title = f"**Benchmarks** in {markdown(job.label)}\n\n" if named else ""
    head, base = report.side_names(job)
    return title + benchmarks.table_markdown(comparison, head, base, budget - len(title))


def _each_job(
    measured: list[tuple[JobReport, Comparison]],
    section: Callable[[JobReport, Comparison, int], str],
    budget: int,
) -> str:
    """Jobs share the room evenly, and each hands on what it does not use."""
    parts = []
    budget -= 100  # for the count of those left out
    for done, (job, comparison) in enumerate(measured):
        left = len(measured) - done
        if budget < LEAST_TABLE:
            parts.append(f"The benchmarks of {plural(left, 'more job')} did not fit here.")
            break
        parts.append(section(job, comparison, max(budget // left, LEAST_TABLE) - 2))
        budget -= len(parts[-1]) + 2
    return "\n\n".join(parts)
