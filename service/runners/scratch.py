"""Throwaway repositories, for commands that measure with no project at hand."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from service.git.repository import Repository

# The user's own settings might sign commits, run hooks, or name nobody.
PLAIN_GIT = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "Lockstep" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "lockstep@localhost" for who in ("AUTHOR", "COMMITTER")},
}


@contextmanager
def empty_repository() -> Iterator[Repository]:
    """On the branch main, with one commit."""
    with tempfile.TemporaryDirectory(prefix="lockstep-") as folder:
        repository = Repository(Path(folder).resolve())
        repository.run("init", "--quiet", "--initial-branch=main", env=PLAIN_GIT)
        commit(repository, "Begin")
        yield repository


def commit(repository: Repository, message: str, files: Path | None = None) -> str:
    """Commit the working tree, with the folder `files` copied over it."""
    if files:
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(
            files, repository.path, ignore=caches, copy_function=shutil.copy, dirs_exist_ok=True
        )
    repository.run("add", "--all", env=PLAIN_GIT)
    repository.run("commit", "--quiet", "--allow-empty", "--message", message, env=PLAIN_GIT)
    return repository.resolve("HEAD")
