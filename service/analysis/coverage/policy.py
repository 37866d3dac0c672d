"""The [coverage] table of lockstep.toml."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Literal

from service.errors import LockstepError

PERCENTAGE = re.compile(r"\s*([0-9]{1,3}(?:\.[0-9]{1,2})?)\s*%\s*")
MAX_EXCLUSIONS = 200


@dataclass(frozen=True)
class Policy:
    exclude: list[str] = field(default_factory=list)
    markers: list[str] = field(default_factory=list)
    patch_target: int | None = None  # hundredths of a percent
    project_target: int | Literal["base"] | None = None

    @classmethod
    def from_table(cls, table: object) -> "Policy":
        if not isinstance(table, Mapping):
            raise LockstepError("coverage: must be a table; a job's report is jobs.NAME.coverage")
        keys = [each.name for each in fields(cls)]
        for key in table:
            if key not in keys:
                raise LockstepError(f"coverage.{key}: no such key; use {', '.join(keys)}")
        holds_base = str(table.get("project_target")).strip().lower() == "base"
        policy = cls(
            _texts(table, "exclude"),
            _texts(table, "markers"),
            _percentage(table, "patch_target", '"80%"'),
            "base" if holds_base else _percentage(table, "project_target", '"80%", or "base"'),
        )
        policy.excluded_paths(())
        return policy

    @property
    def gates(self) -> bool:
        return self.patch_target is not None or self.project_target is not None

    def excluded_paths(self, paths: Iterable[str]) -> set[str]:
        return matching(self.exclude, paths)


def matching(patterns: list[str], paths: Iterable[str]) -> set[str]:
    if not patterns:
        return set()
    from pathspec import GitIgnoreSpec  # slow to import

    try:
        spec = GitIgnoreSpec.from_lines(patterns)
    except (ValueError, re.error) as error:
        raise LockstepError(f"coverage.exclude: {error}") from None
    return {path for path in paths if spec.match_file(path)}


def _texts(table: Mapping[str, object], key: str) -> list[str]:
    given = table.get(key, [])
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list) or not all(isinstance(t, str) and t.strip() for t in texts):
        raise LockstepError(f"coverage.{key}: must be a list of strings, none of them empty")
    if len(texts) > MAX_EXCLUSIONS:
        raise LockstepError(f"coverage.{key}: has more than the limit of {MAX_EXCLUSIONS} entries")
    return [text.strip() for text in texts]


def _percentage(table: Mapping[str, object], key: str, example: str) -> int | None:
    if key not in table:
        return None
    match = PERCENTAGE.fullmatch(str(table[key]))
    if not match or float(match[1]) > 100:
        raise LockstepError(
            f"coverage.{key}: write a percentage up to 100, such as {example}, not {table[key]!r}"
        )
    return round(float(match[1]) * 100)
