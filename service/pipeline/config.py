"""Reads lockstep.toml, and checks what no single key shows."""

import graphlib
from collections.abc import Collection
from dataclasses import dataclass

from pydantic import ValidationError

from service.analysis.coverage.policy import Policy
from service.errors import LockstepError
from service.pipeline.errors import FILE_NAME, ConfigError
from service.pipeline.matrix import Cell, expand
from service.pipeline.schema import File, Job
from service.pipeline.toml import MAX_BYTES, parse
from service.pipeline.values import suggestion
from service.protocol.job import BUILTIN, JobSpec

__all__ = ["FILE_NAME", "MAX_BYTES", "Config", "ConfigError", "load", "measuring_jobs"]

MAX_JOBS = 1000
BENCHMARK_FOLDER = "benchmarks"


@dataclass(frozen=True)
class Config:
    file: File
    cells: list[Cell]  # in the file's order
    coverage: Policy
    implicit: bool = False  # the file names no job, so it got `bench`


def load(data: bytes | None, files: Collection[str]) -> Config:
    """`data` is None where the commit has no lockstep.toml; `files` are the commit's paths."""
    file = _parse(data or b"")
    implicit = not file.jobs
    if implicit:
        bench = Job(benchmarks=[BENCHMARK_FOLDER if has_benchmarks(files) else BUILTIN])
        file = file.model_copy(update={"jobs": {"bench": bench}})
    _check_names(file)
    cells: list[Cell] = []
    for name in file.jobs:
        cells += expand(file, name)
        if len(cells) > MAX_JOBS:
            fix = f"the limit is {MAX_JOBS:,} jobs, counting each cell; drop matrix values"
            raise ConfigError.at(f"jobs.{name}", fix)
    if len({cell.spec.label for cell in cells}) < len(cells):
        raise ConfigError.at("jobs", "two matrix cells read alike; take ', ' out of their values")
    try:
        return Config(file, cells, Policy.from_table(file.coverage), implicit)
    except LockstepError as error:
        raise ConfigError(f"{FILE_NAME}: {error}") from None


def has_benchmarks(files: Collection[str]) -> bool:
    return any(path.startswith(f"{BENCHMARK_FOLDER}/") and path.endswith(".py") for path in files)


def measuring_jobs(config: Config) -> list[JobSpec]:
    """Every cell of the benchmarks and results jobs, whatever their triggers."""
    return [cell.spec for cell in config.cells if cell.spec.kind != "command"]


def _parse(data: bytes) -> File:
    try:
        return File.model_validate(parse(data, FILE_NAME))
    except ValidationError as error:
        raise ConfigError.of(error) from None
    except LockstepError as error:
        raise ConfigError(str(error)) from None


def _check_names(file: File) -> None:
    references = {f"schedules.{name}.jobs": each.jobs for name, each in file.schedules.items()}
    seen = set()
    for name, job in file.jobs.items():
        # Commit messages name jobs in any letter case.
        if name.lower() in seen:
            raise ConfigError.at(f"jobs.{name}", "another job differs only in case; rename one")
        seen.add(name.lower())
        references |= {f"jobs.{name}.needs": job.needs, f"jobs.{name}.after": job.after}
    for key, names in references.items():
        for name in names:
            if name not in file.jobs:
                fix = f"no job is named {name!r}; {suggestion(name, file.jobs)}"
                raise ConfigError.at(key, fix)
    try:
        waits = {name: job.needs + job.after for name, job in file.jobs.items()}
        graphlib.TopologicalSorter(waits).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        key = "needs" if cycle[1] in file.jobs[cycle[0]].needs else "after"
        fix = f"jobs wait in a circle ({' -> '.join(cycle)}); remove one of these links"
        raise ConfigError.at(f"jobs.{cycle[0]}.{key}", fix) from None
