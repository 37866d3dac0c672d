"""One job's table as the cells of its matrix, each with the JobSpec that a runner gets."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from service.pipeline.errors import ConfigError
from service.pipeline.schema import File, Job, Selector, Settings
from service.pipeline.tags import normal
from service.pipeline.values import suggestion
from service.protocol.job import Downstream, JobSpec

MAX_CELLS = 256
MAX_LABEL = 200
PLACEHOLDER = re.compile(r"\$?\{\{? *matrix\.(\w+) *\}\}?")
KINDS_WITH_KEY = {
    "backend": ("benchmarks", "results"),
    "threshold": ("benchmarks", "results"),
    "worker": ("benchmarks",),
    "unit": ("results",),
    "higher_is_better": ("results",),
    "budget": ("results",),
    "junit": ("command",),
    "coverage": ("command",),
    "downstream": ("command",),
}


@dataclass(frozen=True)
class Cell:
    spec: JobSpec
    settings: Settings  # with its overrides applied


def variable(axis: str) -> str:
    return f"MATRIX_{axis.upper()}"


def expand(file: File, name: str) -> list[Cell]:
    job, where = file.jobs[name], f"jobs.{name}"
    _check_matrix(job, where)
    cells = []
    for values in _combinations(job):
        settings: Settings = job
        for override in job.overrides:
            if _selects(override.when, values):
                changed = {key: getattr(override, key) for key in override.model_fields_set}
                del changed["when"]
                settings = settings.model_copy(
                    update=changed | {"env": settings.env | override.env}
                )
        cells.append(Cell(_spec(file, name, values, settings), settings))
    if not cells:
        raise ConfigError.at(f"{where}.exclude", "it leaves no cell; narrow it or remove the job")
    return cells


def _combinations(job: Job) -> Iterator[dict[str, str]]:
    for combination in itertools.product(*job.matrix.values()):
        values = dict(zip(job.matrix, combination, strict=True))
        if not any(_selects(selector, values) for selector in job.exclude):
            yield values


def _selects(selector: Selector, values: dict[str, str]) -> bool:
    return all(values[axis] in wanted for axis, wanted in selector.items())


def _check_matrix(job: Job, where: str) -> None:
    size = math.prod(map(len, job.matrix.values()))
    if size > MAX_CELLS:
        fix = f"it has {size:,} cells and the limit is {MAX_CELLS}; split the job or drop values"
        raise ConfigError.at(f"{where}.matrix", fix)
    if len(set(map(variable, job.matrix))) < len(job.matrix):
        raise ConfigError.at(f"{where}.matrix", "two axes differ only in letter case; rename one")
    for axis, values in job.matrix.items():
        if twice := [value for value in values if values.count(value) > 1]:
            raise ConfigError.at(f"{where}.matrix.{axis}", f"list {twice[0]!r} only once")
    selectors = {f"exclude[{n}]": each for n, each in enumerate(job.exclude, 1)}
    selectors |= {f"overrides[{n}].when": each.when for n, each in enumerate(job.overrides, 1)}
    for key, selector in selectors.items():
        for axis, wanted in selector.items():
            if axis not in job.matrix:
                raise ConfigError.at(f"{where}.{key}", _no_axis(axis, list(job.matrix)))
            for value in wanted:
                if value not in job.matrix[axis]:
                    fix = f"the matrix has no {value!r}; {suggestion(value, job.matrix[axis])}"
                    raise ConfigError.at(f"{where}.{key}.{axis}", fix)


def _no_axis(axis: str, axes: list[str]) -> str:
    return f"the matrix has no axis {axis!r}; {suggestion(axis, axes)}"


def _kind(settings: Settings, where: str) -> Literal["command", "benchmarks", "results"]:
    kind: Literal["command", "benchmarks", "results"]
    if settings.benchmarks or settings.worker:
        kind = "benchmarks"
        for key in ("run", "results"):
            if getattr(settings, key):
                fix = "a benchmarks job has no such key; use `setup`, or make it a second job"
                raise ConfigError.at(f"{where}.{key}", fix)
    elif settings.run and settings.run.strip():
        kind = "results" if settings.results else "command"
    else:
        raise ConfigError.at(where, 'add run = "COMMAND" or benchmarks = ["FOLDER"]')
    for key, kinds in KINDS_WITH_KEY.items():
        if key in settings.model_fields_set and kind not in kinds:
            fix = f"only a {' or '.join(kinds)} job has this key, and this is a {kind} job"
            raise ConfigError.at(f"{where}.{key}", f"{fix}; remove it")
    return kind


def _spec(file: File, name: str, values: dict[str, str], settings: Settings) -> JobSpec:
    where = f"jobs.{name}"

    def filled(key: str, text: str) -> str:
        for axis in PLACEHOLDER.findall(text):
            if axis not in values:
                raise ConfigError.at(f"{where}.{key}", _no_axis(axis, list(values)))
        return PLACEHOLDER.sub(lambda found: values[found[1]], text)

    kind = _kind(settings, where)
    setup = file.setup if settings.setup is None else settings.setup
    for key, command in {"run": settings.run, "setup": setup, "worker": settings.worker}.items():
        if found := PLACEHOLDER.search(command or ""):
            fix = f'commands get matrix values as variables; write "${variable(found[1])}"'
            raise ConfigError.at(f"{where}.{key}", fix)

    tags = [normal(filled("tags", tag)) for tag in settings.tags]
    backend = settings.backend
    if kind != "command":
        # A job that asks for a GPU must never be timed on the processor instead.
        backend = backend or ("cuda" if "cuda" in tags else "cpu" if "cpu" in tags else None)
        if backend == "cuda":
            tags.append("cuda")
            if settings.gpus == 0:
                raise ConfigError.at(f"{where}.gpus", 'remove it, or set backend = "cpu"')
    env = {key: filled(f"env.{key}", text) for key, text in (file.env | settings.env).items()}
    downstream = settings.downstream and Downstream(
        repository=filled("downstream.repository", settings.downstream.repository.strip()),
        ref=filled("downstream.ref", settings.downstream.ref.strip()),
    )
    spec = JobSpec(
        name=name,
        cell=values,
        kind=kind,
        tags=list(dict.fromkeys(tags)),
        gpus=settings.gpus,
        timeout=settings.timeout,
        setup=setup if setup and setup.strip() else None,
        run=settings.run,
        env=env | {variable(axis): value for axis, value in values.items()},
        secrets=settings.secrets,
        downstream=downstream,
        artifacts=settings.artifacts,
        junit=settings.junit,
        coverage=settings.coverage,
        benchmarks=settings.benchmarks,
        backend=backend,
        worker=settings.worker,
        results=settings.results,
        unit=settings.unit,
        higher_is_better=settings.higher_is_better,
        threshold=settings.threshold,
        budget=settings.budget,
    )
    if len(spec.label) > MAX_LABEL:
        fix = f"a cell's name is over {MAX_LABEL} characters; set long values in an override's env"
        raise ConfigError.at(f"{where}.matrix", fix)
    return spec
