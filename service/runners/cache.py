"""Folders kept between jobs, within a disk budget.

Beside each folder lies a lock file. A lock on it means "in use", its time is the last use, and its
text is the folder's size. The kernel drops a dead process's locks, so nothing stays claimed.
"""

import fcntl
import hashlib
import itertools
import json
import logging
import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from service.settings.runner import HostSettings

KINDS = MIRRORS, TOOLS, SIDES, SCRATCH = "mirrors", "tools", "sides", "scratch"
TRIMMING = "trimming"  # locked meanwhile, or a side being weighed would look taken
LIVE, BUILT = "live", "built"  # in a side's folder: what a job works in, and what set-up left

logger = logging.getLogger(__name__)


def key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def remove(path: Path) -> None:
    """Whatever a job left there, folders that it made read-only included. Follows no link."""
    if (
        os.path.lexists(path)
        and subprocess.run(["rm", "-rf", path], capture_output=True).returncode
    ):
        subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True)
        _system("rm", "-rf", path)


def copy(source: Path, target: Path) -> None:
    """Keeps links as links, and times, which bytecode and build tools depend on."""
    _system("cp", "-a", source, target)


def _system(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(done.stderr.partition("\n")[0])


@contextmanager
def _locked(folder: Path, mode: int) -> Iterator[Path]:
    path = Path(f"{folder}.lock")
    path.parent.mkdir(exist_ok=True)
    while True:
        with path.open("ab") as lock:
            fcntl.flock(lock, mode)
            if os.fstat(lock.fileno()).st_nlink:  # or it was evicted while we waited
                yield path
                return


@dataclass(frozen=True)
class Cache:
    root: Path
    budget: int

    @classmethod
    def open(cls, settings: HostSettings) -> "Cache":
        root = settings.cache_dir.expanduser().resolve()
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return cls(root, settings.cache_size)

    @contextmanager
    def shared(self, kind: str, name: str) -> Iterator[Path]:
        """A folder that several jobs may use at once."""
        with self._using(self.root / kind / name, fcntl.LOCK_SH) as folder:
            yield folder

    @contextmanager
    def side(self, name: str) -> Iterator[Path]:
        """A folder for one job alone. Its path is lasting, since builds embed it in their output.

        Jobs that want the same side at once get one each. All such paths have one length.
        """
        with ExitStack() as stack:
            with _locked(self.root / TRIMMING, fcntl.LOCK_SH):
                for slot in itertools.count():
                    with suppress(BlockingIOError):
                        folder = self.root / SIDES / f"{name}-{slot:03}"
                        stack.enter_context(self._using(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
                        break
            stack.callback(remove, folder / LIVE)
            remove(folder / LIVE)
            yield folder

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with self._using(self.root / SCRATCH / secrets.token_hex(6), fcntl.LOCK_EX) as folder:
            try:
                yield folder
            finally:
                remove(folder)

    @contextmanager
    def _using(self, folder: Path, mode: int) -> Iterator[Path]:
        with _locked(folder, mode) as lock:
            lock.write_bytes(b"")
            folder.mkdir(exist_ok=True)
            try:
                yield folder
            finally:
                lock.touch()

    def trim(self) -> None:
        """Clears what killed processes left, then evicts the longest unused down to the budget."""
        try:
            with _locked(self.root / TRIMMING, fcntl.LOCK_EX):
                self._trim()
        except OSError as error:
            logger.warning("Could not trim %s: %s", self.root, error)

    def _trim(self) -> None:
        kept = []
        for lock in [path for kind in KINDS for path in (self.root / kind).glob("*.lock")]:
            folder = lock.with_suffix("")
            with suppress(BlockingIOError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                if _worth_keeping(folder):
                    kept.append((lock.stat().st_mtime, _size(folder, lock), folder))
                else:
                    _evict(folder, lock)
        total = sum(size for _, size, _ in kept)
        for _, size, folder in sorted(kept):
            if total <= self.budget:
                break
            with suppress(BlockingIOError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as lock:
                _evict(folder, lock)
                total -= size


def _worth_keeping(folder: Path) -> bool:
    if folder.parent.name == SIDES:
        remove(folder / LIVE)
        return (folder / BUILT).exists()
    return folder.parent.name != SCRATCH and folder.exists()


def _size(folder: Path, lock: Path) -> int:
    if noted := lock.read_text():
        return int(noted)
    used = lock.stat().st_mtime
    counted = subprocess.run(["du", "-sk", folder], capture_output=True).stdout
    size = int(counted.split()[0]) * 1024
    with suppress(OSError):  # a full disk is when trimming matters most
        lock.write_text(str(size))
    os.utime(lock, (used, used))
    return size


def _evict(folder: Path, lock: Path) -> None:
    # Renamed first, so that being killed halfway leaves no folder that looks whole.
    doomed = Path(f"{folder}.evicted")
    remove(doomed)
    with suppress(FileNotFoundError):
        folder.rename(doomed)
    remove(doomed)
    lock.unlink()
