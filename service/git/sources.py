"""Many source files at once, from a commit or from a folder."""

import io
import os
import stat
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from service.analysis.coverage.exclusions import Sources
from service.git.repository import MAX_READ_BYTES, Repository

MAX_SOURCE_BYTES = MAX_READ_BYTES  # a larger file is taken as unreadable
BATCH_BYTES = 32 * 2**20
OPENING = os.O_RDONLY | os.O_NONBLOCK  # a pipe must not make it wait


def at_commit(repository: Repository, ref: str) -> Sources:
    blobs = {}
    for entry in repository.text("ls-tree", "-r", "-z", "-l", repository.resolve(ref)).split("\0"):
        details, _, path = entry.partition("\t")
        if details.startswith("100"):  # neither a symbolic link nor a submodule
            _, _, blob, size = details.split()
            blobs[path] = blob, int(size)

    def read(paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        batch, size = {}, 0
        for path in paths:
            if path in blobs and blobs[path][1] <= MAX_SOURCE_BYTES:
                batch[path], size = blobs[path][0], size + blobs[path][1]
            if size > BATCH_BYTES:
                yield from _read_blobs(repository, batch)
                batch, size = {}, 0
        yield from _read_blobs(repository, batch)

    return Sources(blobs.keys(), read)


def in_working_tree(repository: Repository) -> Sources:
    listing = repository.text("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return Sources(set(listing.split("\0")[:-1]), partial(read_files, repository.path))


def read_files(folder: Path, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    for path in paths:
        try:  # pathlib would take three times as long
            file = os.open(path if path.startswith("/") else f"{folder}/{path}", OPENING)
        except (OSError, ValueError):  # a name from another system, or not ours to read
            continue
        try:
            status = os.fstat(file)
            if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_SOURCE_BYTES:
                yield path, os.read(file, status.st_size)
        finally:
            os.close(file)


def _read_blobs(repository: Repository, blobs: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    wanted = "".join(f"{blob}\n" for blob in blobs.values()).encode()
    output = io.BytesIO(repository.run("cat-file", "--batch=%(objectsize)", stdin=wanted))
    for path in blobs:
        yield path, output.read(int(output.readline()))
        output.readline()
