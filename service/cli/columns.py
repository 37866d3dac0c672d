"""A plain table on standard output."""

from collections.abc import Iterable, Sequence

from service.reports.text import aligned


def print_columns(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(*aligned([titles, *rows]), sep="\n")
