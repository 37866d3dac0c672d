"""The kinds of value in lockstep.toml, read as people type them."""

import difflib
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Annotated, Any, TypeVar

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator

from bench_suite.definition import parse_threshold

SECONDS = {"s": 1, "m": 60, "h": 3600}
LONGEST = 7 * 24 * 3600
NUMBER = r"\d+(?:\.\d+)?"
DURATION_PART = re.compile(rf"({NUMBER}) ?(h|m|s)(?:ours?|in(?:ute)?s?|ec(?:ond)?s?)? ?")

T = TypeVar("T")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a name that is not one of `choices`."""
    known = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f"did you mean {known[close[0]]!r}?"
    return f"choose from {', '.join(known.values())}" if known else "none is defined"


def _duration(value: Any) -> float:
    text = value.strip().lower() if isinstance(value, str) else ""
    if not text or len(text) > 50 or DURATION_PART.sub("", text):
        raise ValueError('write a time with its unit, such as "90s", "30m" or "1h30m"')
    seconds = sum(float(number) * SECONDS[unit] for number, unit in DURATION_PART.findall(text))
    if not 0 < seconds <= LONGEST:
        raise ValueError(f"write a time above 0 and of at most {LONGEST // 3600}h")
    return seconds


def _scalar(value: Any) -> Any:
    """Floats arrive as Decimal, so that an unquoted version 1.10 does not become 1.1."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | Decimal) else value


def _text(value: str) -> str:
    if not value.strip():
        raise ValueError("it is empty; give a value or remove the key")
    return _no_nul(value)


def _no_nul(value: str) -> str:
    if "\0" in value:
        raise ValueError("remove the NUL character")
    return value


def _command(value: Any) -> Any:
    if isinstance(value, list):
        raise ValueError('write one string; put several commands on their own lines inside """')
    return value


def _inside(value: str) -> str:
    path = PurePosixPath(value.strip())
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{value!r} leaves the checkout; write a path relative to its root")
    return str(path)


def _variable(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
        raise ValueError(f"{value!r} cannot name a variable; use letters, digits and '_'")
    return value


def _name(value: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", value):
        raise ValueError(f"{value!r} is no name; use up to 64 letters, digits, '_', '-' and '.'")
    return value


def _cron(value: str) -> str:
    try:
        if len(value.split()) != 5:
            raise CronSimError("it needs five fields")
        next(CronSim(value, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, StopIteration) as error:
        cause = str(error).lower() or "it never comes"
        raise ValueError(
            f'{value!r} is no cron time ({cause}); "0 3 * * *" is daily at 03:00 UTC'
        ) from None
    return value


Many = Annotated[list[T], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
Threshold = Annotated[float, BeforeValidator(parse_threshold)]
Duration = Annotated[float, BeforeValidator(_duration)]
Scalar = Annotated[str, BeforeValidator(_scalar), AfterValidator(_no_nul)]
Text = Annotated[str, AfterValidator(_text)]
Command = Annotated[str, BeforeValidator(_command), AfterValidator(_no_nul)]
RelativePath = Annotated[Text, AfterValidator(_inside)]
Variable = Annotated[str, AfterValidator(_variable)]
Name = Annotated[str, AfterValidator(_name)]
Cron = Annotated[str, AfterValidator(_cron)]
