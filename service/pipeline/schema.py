"""Every key of lockstep.toml. docs/pipelines.md describes them."""

import re
from typing import Annotated, Any, Literal, get_args

from pathspec import GitIgnoreSpec
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from service.analysis.measurement import DEFAULT_THRESHOLD
from service.pipeline.values import (
    Command,
    Cron,
    Duration,
    Many,
    Name,
    RelativePath,
    Scalar,
    Text,
    Threshold,
    Variable,
    suggestion,
)
from service.protocol.job import DEFAULT_TIMEOUT

Event = Literal["pull_request", "push", "tag", "merge_queue", "schedule"]
Selector = dict[str, Many[Scalar]]  # the cells that have one of these values on each named axis

MAX_PATTERNS = 100
MAX_WILDCARDS = 4  # matching takes time that grows with this power of a path's length

# What other CI systems call our keys.
SYNONYMS = {
    "command": "run",
    "commands": "run",
    "script": "run",
    "steps": "jobs",
    "agents": "tags",
    "runs-on": "tags",
    "depends_on": "needs",
    "allow_failure": "soft_fail",
    "continue-on-error": "soft_fail",
    "adjustments": "overrides",
    "direction": "higher_is_better",
}


class KeyProblem(ValueError):
    """A fault in one key of the table that is being checked."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise KeyProblem(key, f"unknown key; {cls._instead_of(key)}")
        return table

    @classmethod
    def _instead_of(cls, key: str) -> str:
        if cls is File and key in Job.model_fields:
            return "it belongs under a [jobs.NAME] heading"
        meant = SYNONYMS.get(key, key)
        return suggestion(meant if meant in cls.model_fields else key, cls.model_fields)


class Downstream(Table):
    repository: Text
    ref: Text


class Settings(Table):
    """The keys that may differ between the cells of a matrix."""

    run: Command | None = None
    setup: Command | None = None
    env: dict[Variable, Scalar] = {}
    secrets: Many[Variable] = []
    tags: Many[Text] = []
    gpus: Annotated[int, Field(ge=0, le=64)] | None = None
    timeout: Duration = DEFAULT_TIMEOUT
    soft_fail: bool | list[int] = False
    downstream: Downstream | None = None

    artifacts: Many[RelativePath] = []
    junit: Many[RelativePath] = []
    coverage: Many[RelativePath] = []

    benchmarks: Many[RelativePath] = []
    backend: Literal["cuda", "cpu"] | None = None
    worker: Command | None = None
    results: RelativePath | None = None
    unit: Text | None = None
    higher_is_better: bool | None = None
    threshold: Threshold = DEFAULT_THRESHOLD
    budget: Duration | None = None

    on: Many[Event] = list(get_args(Event))
    branches: Many[Text] = []
    paths: Annotated[Many[Text], Field(max_length=MAX_PATTERNS)] = []
    drafts: bool = True

    @field_validator("soft_fail", mode="before")
    @classmethod
    def _statuses(cls, value: Any) -> Any:
        statuses = value if isinstance(value, list) else [value]
        if isinstance(value, bool):
            return value
        if all(type(status) is int and 0 < status < 256 for status in statuses):
            return statuses
        raise ValueError("write true, or exit statuses from 1 to 255, such as [3, 42]")

    @field_validator("tags")
    @classmethod
    def _no_wildcard(cls, tags: list[str]) -> list[str]:
        if wild := next((tag for tag in tags if "*" in tag), None):
            raise ValueError(f'{wild!r} would match no runner; write a plain tag, such as "cuda"')
        return tags

    @field_validator("paths")
    @classmethod
    def _patterns(cls, patterns: list[str]) -> list[str]:
        # .gitignore syntax would match nothing with "./", and the job would never run.
        anchored = [re.sub(r"^(!?)\./", r"\1/", pattern.strip()) for pattern in patterns]
        for pattern in anchored:
            if len(re.findall(r"\*+", pattern)) > MAX_WILDCARDS:
                raise ValueError(f"{pattern!r} has over {MAX_WILDCARDS} wildcards; simplify it")
            if re.search(r"\{.*,.*\}", pattern[:500]):
                raise ValueError(f"{pattern!r} would match nothing; write one pattern per choice")
            try:
                GitIgnoreSpec.from_lines([pattern.removeprefix("!")])
            except (ValueError, re.error):
                raise ValueError(f"{pattern!r} is no pattern; write it as in .gitignore") from None
        return anchored


class Override(Settings):
    when: Selector


class Job(Settings):
    matrix: dict[Variable, Annotated[Many[Scalar], Field(min_length=1)]] = {}
    exclude: Many[Selector] = []
    overrides: Many[Override] = []
    needs: Many[str] = []
    after: Many[str] = []


class Schedule(Table):
    cron: Cron
    branch: Text | None = None  # None: the default branch
    jobs: Many[str] = []  # empty: all


class Releases(Table):
    branches: Many[Text] = []
    tags: Many[Text] = ["v*"]


class File(Table):
    setup: Command | None = None
    env: dict[Variable, Scalar] = {}
    jobs: dict[Name, Job] = {}
    schedules: dict[Name, Schedule] = {}
    releases: Releases = Releases()
    coverage: Any = {}  # analysis.coverage.policy reads it
    aliases: dict[Text, Text] = {}  # a benchmark's old name to its new one
