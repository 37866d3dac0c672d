"""A Comparison as a headline, records and the comment's two tables."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from service.analysis.comparison import Comparison, Row, Verdict
from service.reports import figures, wording
from service.reports.text import markdown, render
from service.words import plural

MARKS = {
    Verdict.BROKEN: "💥",
    Verdict.REGRESSED: "🔴",
    Verdict.IMPROVED: "🟢",
    Verdict.INCONCLUSIVE: "❔",
}
FIELDS = (
    *("name", "unit", "current", "previous", "ratio", "low", "high", "verdict", "edited"),
    *("threshold", "higher_is_better"),
)
COLUMNS = (*FIELDS, "remarks")
CUT_NOTE_ROOM = 60


def headline(comparison: Comparison) -> str:
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in comparison.counts.items())
    on_cpu = " (CPU back end)" if comparison.environment.backend == "cpu" else ""
    return (counts or "no benchmarks") + on_cpu


def notes(comparison: Comparison) -> list[str]:
    """What a reader must know before trusting the figures. Plain text."""
    on_cpu = comparison.environment.backend == "cpu"
    conditions = comparison.conditions
    said = list(comparison.notes)
    if on_cpu:
        said.append(
            "Timed on the CPU back end, so not on a GPU. A benchmark that takes xp got NumPy."
        )
    if not comparison.measures_project:
        library = "NumPy" if on_cpu else "CuPy"
        said.append(
            "No benchmark loaded this repository's code, so this measured "
            f"{library} and this machine, not this repository."
        )
    if conditions.throttle_reasons:
        said.append(
            f"The GPU throttled ({', '.join(conditions.throttle_reasons)}), "
            f"at {conditions.lowest_clock} to {conditions.highest_clock} MHz."
        )
    if conditions.foreign_processes:
        others = plural(conditions.foreign_processes, "other process", "other processes")
        said.append(f"{others} held the GPU meanwhile.")
    return said


def machine(comparison: Comparison) -> str:
    """The device and what differed between the sides. Plain text."""
    ran_on, conditions = comparison.environment, comparison.conditions
    clocks = sorted({conditions.lowest_clock or 0, conditions.highest_clock or 0} - {0})
    facts = [
        ran_on.device,
        ran_on.driver and f"driver {ran_on.driver}",
        f"toolkit {ran_on.toolkit}" if ran_on.toolkit and ran_on.backend != "cpu" else "",
        f"{' to '.join(map(str, clocks))} MHz" if clocks else "",
        f"copy rate {figures.amount(conditions.copy_rate, 'B/s')}" if conditions.copy_rate else "",
    ]
    return ", ".join(filter(None, facts))


def changed_environment(comparison: Comparison) -> str:
    return ", ".join(map(wording.change, comparison.differences))


def moved(comparison: Comparison) -> list[Row]:
    """The rows that a reader must see, worst first."""
    order = list(Verdict)
    return sorted(
        (row for row in comparison.rows if row.moved or row.edited),
        key=lambda row: (order.index(row.verdict), -abs(math.log(row.ratio or 1)), row.name),
    )


def record(row: Row) -> dict[str, Any]:
    """A value for each of COLUMNS."""
    return {field: getattr(row, field) for field in FIELDS} | {"remarks": figures.remarks(row)}


def moved_markdown(comparison: Comparison, budget: int) -> str:
    rows = moved(comparison)
    columns = {
        "Benchmark": [row.name for row in rows],
        "Verdict": [f"{MARKS.get(row.verdict, '')} {figures.verdict(row)}".strip() for row in rows],
        "Current": [figures.quantity(row.current, row.unit) for row in rows],
        "Previous": [figures.quantity(row.previous, row.unit) for row in rows],
        "Ratio": [figures.ratio(row) for row in rows],
        "95% interval": [figures.interval(row) for row in rows],
        "Where or why": [figures.remarks(row) for row in rows],
    }
    return _fitted(
        "benchmarks_moved.md",
        {title: cells for title, cells in columns.items() if any(cells)},
        budget,
        notes=notes(comparison),
        differences=changed_environment(comparison),
    )


def table_markdown(comparison: Comparison, current: str, previous: str, budget: int) -> str:
    rows = comparison.rows
    familiar = {
        "Benchmark suite": [row.name for row in rows],
        f"Current: {current}": [figures.quantity(row.current, row.unit) for row in rows],
        f"Previous: {previous}": [figures.quantity(row.previous, row.unit) for row in rows],
        "Ratio": [figures.ratio(row) for row in rows],
    }
    further = {
        "95% interval": [figures.interval(row) for row in rows],
        "Verdict": [figures.verdict(row) + (row.reason and f": {row.reason}") for row in rows],
        "Throughput": [figures.throughput(row, comparison.conditions.copy_rate) for row in rows],
    }
    return _fitted(
        "benchmarks_table.md",
        familiar | {title: cells for title, cells in further.items() if any(cells)},
        budget,
        keep_first=[not row.moved for row in rows],
        total=len(rows),
        machine=machine(comparison),
    )


def _fitted(
    template: str,
    columns: Mapping[str, list[str]],
    budget: int,
    keep_first: list[bool] | None = None,
    **values: Any,
) -> str:
    """As many whole rows as `budget` characters hold. Those with the lowest `keep_first` stay."""
    import pandas as pd

    header = [_line(columns), "|" + "".join(_alignment(title) for title in columns)]
    lines = pd.Series(map(_line, zip(*columns.values(), strict=True)), dtype=object)
    bare = render(template, header=header, lines=[""], cut=0, **values)
    room = budget - len(bare) - CUT_NOTE_ROOM
    if lines.map(len).sum() + len(lines) > room and keep_first:
        lines = lines.iloc[pd.Series(keep_first).argsort(kind="stable")]
    kept = lines[(lines.map(len) + 1).cumsum() <= room].tolist()
    text = render(template, header=header, lines=kept, cut=len(lines) - len(kept), **values)
    return text if len(text) <= budget else ""


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(map(markdown, cells)) + " |"


def _alignment(title: str) -> str:
    return "--:|" if title.startswith(("Current", "Previous", "Ratio")) else "---|"
