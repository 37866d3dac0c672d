"""Sends the files that a job left. The runner never parses them, nor leaves the checkout."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from pathspec import GitIgnoreSpec

from service.protocol.job import JobSpec
from service.protocol.runner import MAX_FILE_BYTES, FileKind
from service.runners.client import Attempt, Refused
from service.runners.masking import Masker, masked

MAX_FILES = 5000  # of one kind
BLOCK_BYTES = 2**20


def upload_files(root: Path, spec: JobSpec, attempt: Attempt, secrets: Sequence[str]) -> list[str]:
    """Returns what went wrong. Call it only when none of the job's processes is left."""
    wanted: dict[FileKind, list[str]] = {
        "junit": spec.junit,
        "coverage": spec.coverage,
        "artifact": spec.artifacts,
    }
    names = sorted(_names(root)) if any(wanted.values()) else []
    problems = []
    for kind, globs in wanted.items():
        found: dict[str, None] = {}
        for glob in globs:
            if not (matched := matching(names, glob)):
                problems.append(f"no {kind} file matches {glob}")
            found |= dict.fromkeys(matched)
        if len(found) > MAX_FILES:
            problems.append(f"{len(found)} {kind} files match, and at most {MAX_FILES} may")
            continue
        for name in found:
            if not (path := inside(root, name)):
                problems.append(f"{name} was not uploaded: it is not a file within the checkout")
            elif path.stat().st_size > MAX_FILE_BYTES:
                problems.append(f"{name} was not uploaded: it is over {MAX_FILE_BYTES >> 20} MiB")
            else:
                try:
                    body = partial(_contents, path, secrets, kind == "artifact")
                    attempt.upload(kind, masked(name, secrets), body)
                except Refused as error:
                    problems.append(f"{name} was not uploaded: {error}")
    return problems


def matching(names: Sequence[str], glob: str) -> list[str]:
    """`*` stays within a folder and `**` does not. A folder stands for every file in it."""
    try:
        pattern = GitIgnoreSpec.from_lines(["/" + os.path.normpath(glob).removeprefix("./")])
    except ValueError:
        return []
    return list(pattern.match_files(names))


def inside(root: Path, name: str) -> Path | None:
    """A readable, regular file under `root`, with links resolved."""
    path = Path(os.path.realpath(root / name))
    return (
        path if path.is_relative_to(root) and os.access(path, os.R_OK) and path.is_file() else None
    )


def _names(root: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(root):
        folders[:] = set(folders) - {".git"}
        prefix = parent[len(str(root)) + 1 :]
        yield from (f"{prefix}/{name}" if prefix else name for name in files)


def _contents(path: Path, secrets: Sequence[str], keep_length: bool) -> Iterator[bytes]:
    masker = Masker(secrets, keep_length)
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            yield masker.feed(block)
    yield masker.feed(b"", last=True)
