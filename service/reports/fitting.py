"""Markdown that stays within GitHub's size limit, cut only between whole items."""

import bisect
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

from service.reports.text import render

# Bytes. GitHub takes 65,535 in a check and 65,536 in a comment, which also gets a hidden marker.
LIMIT = 65_000

Section = Callable[[int], str]  # renders itself in at most so many characters


def within_bytes(section: Section, limit: int) -> str:
    budget = limit
    while len(data := section(budget).encode(errors="replace")) > limit:
        budget = budget * limit // len(data) * 49 // 50
    return data.decode()


def fitted(
    template: str, items: Sequence[Any], budget: int, most: int | None = None, **values: Any
) -> str:
    """As many whole items as fit, with a count of the rest."""

    def showing(count: int) -> str:
        return render(
            template, items=items[:count], total=len(items), cut=len(items) - count, **values
        )

    if not items:
        return ""
    count = max(0, min(len(items), most or budget // 20))
    if len(text := showing(count)) <= budget:
        return text
    fitting = bisect.bisect_right(range(count), budget, key=lambda count: len(showing(count)))
    return showing(fitting - 1) if fitting else ""


def link(url: str | None) -> str:
    return quote(url or "", safe=":/?#[]@&=+%,;")
