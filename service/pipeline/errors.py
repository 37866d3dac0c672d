"""Faults in lockstep.toml, each as the key and the fix."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from service.errors import LockstepError
from service.pipeline.schema import KeyProblem
from service.pipeline.values import suggestion

FILE_NAME = "lockstep.toml"
MOST_SHOWN = 10
TABLE = "write a table: { key = value }, or keys under a [heading]"
FIXES = {
    "missing": "this key is required",
    "string_type": "write text in quotes",
    "int_type": "write a whole number without quotes",
    "bool_type": "write true or false without quotes",
    "dict_type": TABLE,
    "model_type": TABLE,
    "too_short": "list at least one value",
}


class ConfigError(LockstepError):
    @classmethod
    def at(cls, key: str, fix: str) -> "ConfigError":
        return cls(f"{FILE_NAME}: {key}: {fix}")

    @classmethod
    def of(cls, error: ValidationError) -> "ConfigError":
        lines = [str(cls.at(*_explain(each))) for each in error.errors()[:MOST_SHOWN]]
        if error.error_count() > MOST_SHOWN:
            lines.append(f"and {error.error_count() - MOST_SHOWN} more")
        return cls("\n".join(lines))


def _explain(error: Mapping[str, Any]) -> tuple[str, str]:
    steps = [step for step in error["loc"] if step != "[key]"]
    context = error.get("ctx", {})
    if cause := context.get("error"):
        fix = str(cause)
        if isinstance(cause, KeyProblem):
            steps.append(cause.key)
    elif error["type"] == "literal_error":
        word, choices = str(error["input"]), context["expected"].split("'")[1::2]
        fix = f"{word!r} is unknown; {suggestion(word, choices)}"
    else:
        fix = FIXES.get(error["type"], error["msg"].replace("Input should", "it must"))
    # A lone value stands for a list of one, so only lists of tables are worth an index.
    if steps and isinstance(steps[-1], int):
        steps.pop()
    key = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps)
    return key.removeprefix("."), fix
