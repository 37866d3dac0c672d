"""The GitHub issue about scheduled jobs that turned red on an unchanged commit."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from service.analysis.drift import Finding
from service.analysis.environment import Difference
from service.reports import wording
from service.reports.fitting import LIMIT, fitted, link, within_bytes
from service.reports.text import one_line, render
from service.words import plural, short, some

MOST_MOVED = 40
MOST_TESTS = 10


@dataclass(frozen=True)
class Drifted:
    """One job that passed on this commit before."""

    label: str
    moved: list[Difference]
    finding: Finding | None = None  # None while the search runs
    failing_tests: list[str] = field(default_factory=list)
    url: str | None = None


def title(jobs: Sequence[Drifted]) -> str:
    proven = [job.finding for job in jobs if job.finding and job.finding.cause == "packages"]
    guilty = dict.fromkeys(f"{p.name} {p.current}" for finding in proven for p in finding.guilty)
    what = jobs[0].label if len(jobs) == 1 else plural(len(jobs), "job")
    cause = f"with {some(list(guilty))}" if guilty else "on an unchanged commit"
    return one_line(f"Scheduled build: {what} failed {cause}", 250)


def body(commit: str, jobs: Sequence[Drifted]) -> str:
    sections = [_section(job) for job in jobs]
    return within_bytes(
        lambda room: fitted("drift.md", sections, room, commit=short(commit)), LIMIT
    )


def _section(job: Drifted) -> str:
    finding = job.finding
    guilty = [wording.change(each) for each in finding.guilty] if finding else []
    pins = [f"{name}=={version}" for name, version in finding.pins.items()] if finding else []
    return render(
        "drift_job.md",
        job=job,
        url=link(job.url),
        guilty=some(guilty, MOST_MOVED),
        pins="\n".join(pins),
        moved=job.moved[:MOST_MOVED],
        tests=some(job.failing_tests, MOST_TESTS),
    )
