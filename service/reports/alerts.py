"""An alert about the main branch, as a pull request's comment and as a line of chat."""

import math
from dataclasses import dataclass

from service.reports import figures
from service.reports.text import render
from service.words import plural, short

MOST_ROWS = 40


@dataclass(frozen=True)
class Shift:
    benchmark: str
    job: str
    device: str
    series: int
    unit: str
    before: float | None
    after: float
    ratio: float | None
    worse: bool | None  # None where the series has no direction
    paired: bool  # a paired run showed it, and not only the history
    since: str
    commit: str
    unmeasured: int  # commits between those two
    recovered: bool


@dataclass(frozen=True)
class Notice:
    id: int
    repository: str
    commit: str
    release: str  # set where it is drift since that release, and not one commit's steps
    shifts: list[Shift]
    url: str | None


def summary(notice: Notice) -> str:
    """It holds no text from a job."""
    words = {True: "got slower", None: "changed", False: "improved"}
    counts = {
        word: sum(each.worse is worse for each in notice.shifts) for worse, word in words.items()
    }
    said = [f"{plural(count, 'benchmark')} {word}" for word, count in counts.items() if count]
    when = "by degrees since the last release" if notice.release else f"at {short(notice.commit)}"
    return f"{', '.join(said) or 'Nothing changed'} {when}"


def chat_line(notice: Notice) -> str:
    return " ".join(filter(None, [f"{notice.repository}: {summary(notice)}.", notice.url]))


def comment(notice: Notice) -> str:
    ordered = sorted(
        notice.shifts, key=lambda each: (each.worse is False, -abs(math.log(each.ratio or 1e9)))
    )
    return render(
        "alert.md",
        notice=notice,
        summary=summary(notice),
        rows=ordered[:MOST_ROWS],
        left_out=len(ordered[MOST_ROWS:]),
        widest=max(notice.shifts, key=lambda each: each.unmeasured),
        quantity=figures.quantity,
    )
