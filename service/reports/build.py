"""A Report as terminal text and as JSON."""

from dataclasses import asdict
from typing import Any

from service.analysis.report import Report
from service.reports import coverage, output, wording
from service.reports.text import aligned, one_line
from service.words import some

MOST_FAILURES = 50


def as_json(report: Report) -> dict[str, Any]:
    """The Report's own fields and what follows from them. Pydantic reads it back as a Report."""
    document = asdict(report)
    for entry, job in zip(document["jobs"], report.jobs, strict=True):
        entry["standing"] = report.standing(job).value
    return {"conclusion": report.conclusion, "summary": report.summary, **document}


def as_text(report: Report, colour: bool = False) -> str:
    """The verdict comes last, where a terminal leaves it in view."""
    tables = [
        f"{one_line(job.label)}\n"
        + output.as_text(job.comparison, *report.side_names(job), colour=colour)
        for job in report.jobs
        if job.comparison
    ]
    ending = [*(report.error or "").splitlines(), *wording.notes(report)]
    if report.coverage:
        tables.append(coverage.as_text(report.coverage))
    if age := wording.base_age(report):
        ending.append(f"The base is {age}.")
    ending += [report.url or "", f"{report.conclusion}: {report.summary}"]
    blocks = [
        "\n".join(one_line(line, 2000).rstrip() for line in lines if line)
        for lines in (_tests(report), _jobs(report), ending)
    ]
    return "\n\n".join(filter(None, tables + blocks))


def _jobs(report: Report) -> list[str]:
    rows = [(job.label, wording.result(report, job), wording.detail(job)) for job in report.jobs]
    return aligned(rows, limit=2000)


def _tests(report: Report) -> list[str]:
    groups = {
        "failing": wording.failures(report.jobs, lambda tests: tests.newly_failing),
        "already failing on the base": wording.failures(report.jobs, lambda t: t.already_failing),
        "flaky": wording.failures(report.jobs, lambda tests: tests.flaky),
    }
    lines = []
    for title, failures in groups.items():
        for test in failures[:MOST_FAILURES]:
            lines.append(f"{title}: {test.name}, in {some(test.jobs)}")
            lines += [f"    {line}" for line in test.message.strip().splitlines()[:3]]
        if len(failures) > MOST_FAILURES:
            lines.append(f"{title}: {len(failures) - MOST_FAILURES:,} more")
    return lines
