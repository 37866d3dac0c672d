"""A Comparison on standard output, in the format that the user chose."""

import sys
from dataclasses import asdict

import orjson

from service.analysis.comparison import Comparison, Row, Verdict
from service.reports import benchmarks, figures, spreadsheet
from service.reports.text import aligned, markdown, one_line

FORMATS = ("table", "markdown", "json", "csv")
COLOURS = {Verdict.BROKEN: 31, Verdict.REGRESSED: 31, Verdict.IMPROVED: 32}


def show(comparison: Comparison, format: str, current: str, previous: str) -> None:
    match format:
        case "json":
            print(orjson.dumps(as_json(comparison), option=orjson.OPT_INDENT_2).decode())
        case "csv":
            print(as_csv(comparison), end="")
        case "markdown":
            parts = (
                f"**Benchmarks: {markdown(benchmarks.headline(comparison))}**",
                benchmarks.moved_markdown(comparison, sys.maxsize),
                benchmarks.table_markdown(comparison, current, previous, sys.maxsize),
            )
            print("\n\n".join(filter(None, parts)))
        case _:
            print(as_text(comparison, current, previous, colour=sys.stdout.isatty()))


def as_json(comparison: Comparison) -> dict[str, object]:
    return {
        "headline": benchmarks.headline(comparison),
        "notes": benchmarks.notes(comparison),
        "benchmarks": [vars(row) | benchmarks.record(row) for row in comparison.rows],
        "environment": asdict(comparison.environment),
        "differences": [asdict(each) for each in comparison.differences],
        "conditions": asdict(comparison.conditions),
    }


def as_csv(comparison: Comparison) -> str:
    records = (tuple(benchmarks.record(row).values()) for row in comparison.rows)
    return spreadsheet.as_csv([benchmarks.COLUMNS, *records])


def as_text(comparison: Comparison, current: str, previous: str, colour: bool = False) -> str:
    """The table, then what matters most, where a terminal leaves it in view."""
    rows, copy_rate = comparison.rows, comparison.conditions.copy_rate
    columns = [
        ("Benchmark suite", "<", [row.name for row in rows]),
        (f"Current: {current}", ">", [figures.quantity(row.current, row.unit) for row in rows]),
        (f"Previous: {previous}", ">", [figures.quantity(row.previous, row.unit) for row in rows]),
        ("Ratio", ">", [figures.ratio(row) for row in rows]),
        ("95% interval", "<", [figures.interval(row) for row in rows]),
        ("Verdict", "<", [figures.verdict(row) for row in rows]),
        ("Throughput", "<", [figures.throughput(row, copy_rate) for row in rows]),
    ]
    filled = [(side, [title, *cells]) for title, side, cells in columns if any(cells)]
    right = {n for n, (side, _) in enumerate(filled) if side == ">"}
    lines = aligned(zip(*(cells for _, cells in filled), strict=True), right)
    for index, row in enumerate(rows, 1):
        if colour and row.verdict in COLOURS:
            lines[index] = f"\x1b[{COLOURS[row.verdict]}m{lines[index]}\x1b[0m"

    footer = [_summary(row) for row in benchmarks.moved(comparison)]
    footer += [
        _summary(row)
        for row in rows
        if row.verdict is Verdict.ADDED and row.reason and not row.edited
    ]
    skipped = (row.reason for row in rows if row.verdict is Verdict.SKIPPED and row.reason)
    footer += [f"skipped: {reason}" for reason in dict.fromkeys(skipped)]
    footer += benchmarks.notes(comparison)
    if differing := benchmarks.changed_environment(comparison):
        footer.append(f"The environments differ: {differing}")
    if machine := benchmarks.machine(comparison):
        footer.append(f"Measured on {machine}.")
    footer.append(f"Benchmarks: {benchmarks.headline(comparison)}")
    return "\n".join([*lines, "", *(one_line(line, 2000) for line in footer)])


def _summary(row: Row) -> str:
    ratio = figures.ratio(row)
    details = "; ".join(filter(None, [ratio and f"ratio {ratio}", figures.remarks(row)]))
    return f"{figures.verdict(row)}: {row.name}" + (details and f" ({details})")
