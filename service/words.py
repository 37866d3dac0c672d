"""How every message words a count, a list, a commit and a time."""

from collections.abc import Sequence
from datetime import UTC, datetime


def plural(count: int, noun: str, many: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def some(names: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + more


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def short(commit: str | None) -> str:
    return (commit or "none")[:7]


def moment(when: float, form: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    """A commit's date is whatever its author says, so it may be past the calendar's end."""
    return datetime.fromtimestamp(min(max(when, 0), 2**37), UTC).strftime(form)
