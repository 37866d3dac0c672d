"""A plain table on standard output."""

from collections.abc import Iterable, Sequence

from service.reports.text import one_line


def print_columns(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[one_line(str(cell)) for cell in row] for row in (titles, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
