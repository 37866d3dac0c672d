"""Which job of the working tree's lockstep.toml a local command measures."""

import sys
from pathlib import Path

from service.errors import LockstepError
from service.formats.bounds import read_file
from service.git.repository import Repository
from service.pipeline import config
from service.protocol.job import BUILTIN, JobSpec


def chosen_job(repository: Repository, name: str | None, paths: list[str]) -> JobSpec:
    file = repository.path / config.FILE_NAME
    folder = repository.path / config.BENCHMARK_FOLDER
    files = [str(each.relative_to(repository.path)) for each in folder.rglob("*.py")]
    loaded = config.load(read_file(file, config.MAX_BYTES) if file.exists() else None, files)
    jobs = config.measuring_jobs(loaded)
    labels = ", ".join(repr(job.label) for job in jobs)
    if name:
        jobs = [job for job in jobs if job.answers_to(name)]
        if not jobs:
            raise LockstepError(f"no job that measures is named {name!r}; choose from {labels}")
    elif not jobs:
        (usual,) = config.measuring_jobs(config.load(None, files))
        jobs = [usual.model_copy(update={"setup": loaded.file.setup})]
    if len(jobs) > 1:
        print(f"Running {jobs[0].label!r}; --job chooses among {labels}", file=sys.stderr)
    if not paths:
        return jobs[0]
    chosen = [path if path == BUILTIN else _within(repository, path) for path in paths]
    return jobs[0].model_copy(update={"kind": "benchmarks", "benchmarks": chosen, "worker": None})


def _within(repository: Repository, path: str) -> str:
    place = Path(path).resolve()
    if not place.exists() or not place.is_relative_to(repository.path):
        raise LockstepError(f"{path} is no file or folder of {repository.path}")
    return str(place.relative_to(repository.path))
