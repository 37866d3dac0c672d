"""The limits and conversions that the test readers share."""

import math
import textwrap

from service.errors import LockstepError
from service.words import clipped

MAX_TESTS = 1_000_000
MAX_NAME = 1000
MAX_MESSAGE = 4000
LARGEST = 1e18  # fits a 64-bit column


def too_many() -> LockstepError:
    return LockstepError(f"it holds more than {MAX_TESTS:,} tests; split it")


def number(text: str | None, scale: float = 1) -> float | None:
    """None for what is no measurement: a bad time must not hide a test's outcome."""
    try:
        value = float(text) * scale if text else math.nan
    except ValueError:
        return None
    return value if 0 <= value < LARGEST else None


def size(text: str | None, scale: float = 1) -> int | None:
    value = number(text, scale)
    return None if value is None else round(value)


def message(text: str) -> str:
    tidy = (textwrap.dedent(text[: 2 * MAX_MESSAGE]) if "\n" in text else text).strip()
    return clipped(tidy, MAX_MESSAGE)
