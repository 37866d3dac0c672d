"""A coverage Summary as sentences, Markdown, terminal text, JSON and annotations."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from service.analysis.coverage.lines import Totals, percent
from service.analysis.coverage.summary import Shift, Span, Summary, Target, Unmeasured
from service.reports.fitting import fitted
from service.reports.text import aligned, one_line
from service.words import plural

NOTE_MARK = "\N{INFORMATION SOURCE}\N{VARIATION SELECTOR-16}"
MOST_SPANS = 12
MOST_FILES_UNFOLDED = 15

Table = tuple[list[str], list[list[str]]]  # column titles, and rows


class Sentence(NamedTuple):
    mark: str
    text: str


class Annotation(NamedTuple):
    path: str
    start_line: int
    end_line: int
    message: str


def percentage(hundredths: int | None) -> str:
    return "n/a" if hundredths is None else f"{hundredths / 100:.2f}%"


def ranges(spans: list[Span], most: int = MOST_SPANS) -> str:
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in spans[:most]]
    rest = sum(last - first + 1 for first, last in spans[most:])
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def markdown(summary: Summary, budget: int) -> str:
    """The whole section, in at most `budget` characters."""
    parts: list[str] = []

    def add(template: str, items: Sequence[object], share: int, **values: Any) -> None:
        room = budget - sum(len(part) + 2 for part in parts)
        if text := fitted(template, items, room // share, **values):
            parts.append(text)

    add("coverage_lead.md", sentences(summary), 2)
    if not parts:
        return ""
    for titles, rows in _missing(summary), _unmeasured(summary):
        add("coverage_table.md", rows, 2, titles=titles, unfolded=MOST_FILES_UNFOLDED)
    if summary.head:
        titles, rows = _shifts(summary)
        details = {"block": _block(summary, summary.head), "causes": _causes(summary)}
        add("coverage_details.md", rows or [[]], 1, titles=titles, **details)
    return "\n\n".join(parts)


def as_text(summary: Summary) -> str:
    """The details, then what matters most, where a terminal leaves it in view."""
    tables = (_causes(summary), _shifts(summary), _unmeasured(summary), _missing(summary))
    parts = [
        _block(summary, summary.head) if summary.head else "",
        *("\n".join(aligned([titles, *rows])) for titles, rows in tables if rows),
        "\n".join(one_line(sentence.text, 2000) for sentence in sentences(summary)),
    ]
    return "\n\n".join(filter(None, parts))


def as_json(summary: Summary) -> dict[str, object]:
    def totals(side: Totals | None) -> dict[str, object] | None:
        if side is None:
            return None
        return asdict(side) | {"misses": side.misses, "percent": _number(side.percent)}

    return asdict(summary) | {
        "base": totals(summary.base),
        "head": totals(summary.head),
        "patch": totals(summary.patch),
        "delta": _number(summary.delta),
        "targets": [
            asdict(each) | {"required": _number(each.required), "actual": _number(each.actual)}
            for each in summary.targets
        ],
    }


def annotations(summary: Summary) -> list[Annotation]:
    """None while a job is missing, since it may yet cover those lines."""
    if summary.partial:
        return []
    missing = [
        Annotation(file.path, first, last, f"No test runs {_lines(first, last)}.")
        for file in summary.patched
        for first, last in file.missing
    ]
    return missing + [
        Annotation(each.path, each.line, each.line, f"Not measured: {_absent(each)}.")
        for each in summary.unmeasured
        if each.lines
    ]


def sentences(summary: Summary) -> list[Sentence]:
    said = [Sentence("❗", error) for error in summary.errors]
    if summary.patch:
        said.append(_patch(summary, summary.patch))
    if summary.head:
        text = f"Project coverage is {percentage(summary.head.percent)}"
        if summary.base and summary.delta is not None:
            before = percentage(summary.base.percent)
            text += f" ({_signed(summary.delta)}), from {before} at {summary.base_name}"
        elif summary.partial:
            text = f"The jobs that reported cover {percentage(summary.head.percent)} of the project"
        said.append(Sentence("📉" if (summary.delta or 0) < 0 else "📊", f"{text}."))
    if lost := sum(map(_lost, summary.shifts)):
        lines = plural(lost, "unchanged line")
        said.append(Sentence("⚠️", f"{lines} lost coverage or went unmeasured."))
    said += [_target(summary, target) for target in summary.targets]
    return said + [Sentence(NOTE_MARK, note) for note in summary.notes]


def _patch(summary: Summary, patch: Totals) -> Sentence:
    if patch.misses:
        missing = plural(patch.misses, "changed line is", "changed lines are")
        so_far = " by the jobs that reported" if summary.partial else ""
        text = f"Patch coverage is {percentage(patch.percent)}: {missing} not covered{so_far}."
        return Sentence("⚠️", text)
    if summary.unmeasured and patch.lines:
        return Sentence("⚠️", "Some changed code is not measured. The lines that are, are covered.")
    if summary.unmeasured:
        return Sentence("⚠️", "The changed code is not measured.")
    if patch.lines:
        return Sentence("✅", f"Every coverable changed line is covered ({patch.lines:,} in all).")
    return Sentence("✅", "No changed line is coverable.")


def _target(summary: Summary, target: Target) -> Sentence:
    figure = "" if target.required is None else f" of {percentage(target.required)}"
    subject = f"The {target.name} target{figure}"
    if target.met is None:
        return Sentence("❔", f"{subject} cannot be judged from these reports.")
    if target.met:
        return Sentence("✅", f"{subject} is met.")
    counts_unmeasured = target.name == "patch" and any(each.lines for each in summary.unmeasured)
    counting = " with the code that is not measured" if counts_unmeasured else ""
    return Sentence("❌", f"{subject} is missed, at {percentage(target.actual)}{counting}.")


def _missing(summary: Summary) -> Table:
    files = sorted(summary.patched, key=lambda file: file.hits - file.lines)
    return ["Files with missing lines", "Patch", "Missing", "Lines"], [
        [
            file.path,
            percentage(percent(file.hits, file.lines)),
            f"{file.lines - file.hits:,}",
            ranges(file.missing),
        ]
        for file in files
        if file.missing
    ]


def _unmeasured(summary: Summary) -> Table:
    rows = [[each.path, str(each.line), _absent(each)] for each in summary.unmeasured]
    return ["Changed, but not measured", "Line", "Why"], rows


def _absent(unmeasured: Unmeasured) -> str:
    if unmeasured.function is None:
        return "no report has this file"
    return f"no report has the function {unmeasured.function}"


def _causes(summary: Summary) -> Table:
    """A cause's effect is its hits beyond the base's rate, so the effects add up to the delta."""
    base, head, rows = summary.base, summary.head, []
    if base and base.lines and head and head.lines:
        for cause in summary.causes:
            if cause.lines or cause.hits:
                effect = (cause.hits - cause.lines * base.hits / base.lines) / head.lines
                counts = [f"{cause.lines:+,}", f"{cause.hits:+,}"]
                rows.append([cause.name.capitalize(), *counts, _signed(round(effect * 10_000))])
    return ["The delta comes from", "Lines", "Hits", "Effect"], rows


def _shifts(summary: Summary) -> Table:
    shifts = sorted(summary.shifts, key=_lost, reverse=True)
    columns = {
        "Unchanged lines in": [shift.path for shift in shifts],
        "Lost coverage": [ranges(shift.lost) for shift in shifts],
        "Gained coverage": [ranges(shift.gained) for shift in shifts],
        "No longer measured": [ranges(shift.vanished) for shift in shifts],
        "Newly measured, and missed": [ranges(shift.appeared) for shift in shifts],
    }
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    return list(filled), [list(row) for row in zip(*filled.values(), strict=True)]


def _lost(shift: Shift) -> int:
    return sum(last - first + 1 for first, last in shift.lost + shift.vanished)


def _block(summary: Summary, head: Totals) -> str:
    """Codecov's layout. In a `diff` fence a leading + is green and a leading - is red."""
    base = summary.base
    names = [one_line(summary.base_name, 24), one_line(summary.head_name, 24), "+/-"]
    delta = _signed(summary.delta) if summary.delta else ""
    before = percentage(base.percent) if base else "?"
    rows = [
        ("##", "", names),
        (_sign(summary.delta or 0), "Coverage", [before, percentage(head.percent), delta]),
        *_count_rows(base, head),
    ]
    widths = [max(len(cells[column]) for _, _, cells in rows) + 3 for column in range(3)]
    lines = [
        f"{sign + ' ' + title:<16}" + "".join(map(str.rjust, cells, widths))
        for sign, title, cells in rows
    ]
    width = len(lines[0]) + 3
    rule = "=" * width
    title = f"@@{'Coverage Diff':^{width - 4}}@@"
    block = [title, f"{lines[0]} ##", rule, lines[1], rule, *lines[2:4], rule, *lines[4:6]]
    return "\n".join(line.rstrip() for line in block + ([rule, *lines[6:]] if lines[6:] else []))


def _count_rows(base: Totals | None, head: Totals) -> Iterator[tuple[str, str, list[str]]]:
    better = {"files": 0, "lines": 0, "hits": 1, "misses": -1}
    if head.branches or (base and base.branches):
        better |= {"branches": 0, "branch_hits": 1}
    for count, direction in better.items():
        after = getattr(head, count)
        before = getattr(base, count) if base else after
        cells = [
            str(before) if base else "?",
            str(after),
            f"{after - before:+}" if after != before else "",
        ]
        yield _sign((after - before) * direction), count.replace("_", " ").capitalize(), cells


def _lines(first: int, last: int) -> str:
    return f"line {first}" if first == last else f"lines {first} to {last}"


def _sign(change: int) -> str:
    return "+" if change > 0 else "-" if change < 0 else " "


def _signed(hundredths: int) -> str:
    return f"{hundredths / 100:+.2f}%"


def _number(hundredths: int | None) -> float | None:
    return None if hundredths is None else hundredths / 100
