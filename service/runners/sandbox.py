"""The two sandboxes: bubblewrap, and an operator's container command."""

import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from service.errors import LockstepError
from service.runners import layout
from service.runners.processes import Access

# The network stays, since set-up installs packages.
ISOLATION = "--unshare-all --share-net --die-with-parent --new-session --cap-drop ALL"
FRESH_FOLDERS = "--proc /proc --dev /dev --tmpfs /tmp --tmpfs /var/tmp"


def bubblewrap_works() -> bool:
    """It needs user namespaces, which many containers and some distributions deny."""
    trial = ["bwrap", "--ro-bind", "/", "/", *ISOLATION.split(), *FRESH_FOLDERS.split(), "true"]
    return bool(shutil.which("bwrap")) and not subprocess.run(trial, capture_output=True).returncode


class Bubblewrap:
    def __init__(self, readable: Iterable[Path], private: Iterable[Path]) -> None:
        if not (program := shutil.which("bwrap")):
            raise LockstepError("bubblewrap's `bwrap` is not on PATH")
        self._program = Path(program).absolute()
        self._readable, self._links = layout.resolved([*layout.system(), *readable])
        self._private = _within(private, self._readable)

    def __call__(self, access: Access) -> list[str]:
        words: list[str | Path] = [self._program, *ISOLATION.split(), *FRESH_FOLDERS.split()]
        for path in self._readable:
            words += ["--ro-bind-try", path, path]
        for link, target in self._links.items():
            words += ["--symlink", target, link]
        for path in filter(Path.exists, self._private):
            words += ["--tmpfs", path] if path.is_dir() else ["--ro-bind", "/dev/null", path]
        for option, paths in (
            ("--ro-bind-try", access.readable),
            ("--bind", access.writable),
            ("--dev-bind", access.devices),
        ):
            for path in dict.fromkeys(paths):
                words += [option, path, path]
        return [*map(str, words), "--"]


class Container:
    """`{mounts}` and `{gpus}` become the options that Docker and Podman share."""

    def __init__(self, command: str, readable: Iterable[Path], private: Iterable[Path]) -> None:
        try:
            self._words = shlex.split(command)
        except ValueError as error:
            raise LockstepError(f"the container command cannot be read: {error}") from None
        if "{mounts}" not in self._words:
            raise LockstepError(
                f"{command!r} is not bubblewrap, none, or a command with {{mounts}}"
            )
        # The image brings its own system, and `docker` no way to make links.
        system = [Path(top) for top in layout.SYSTEM.split()]
        ours = {path for path in readable if path.exists() and not _within([path], system)}
        self._readable = sorted(path for path in ours if ours.isdisjoint(path.parents))
        if shown := _within(private, [path.resolve() for path in self._readable]):
            raise LockstepError(f"jobs could read {shown[0]}: move it out of the folders they need")

    def __call__(self, access: Access) -> list[str]:
        readable = dict.fromkeys(filter(Path.exists, [*self._readable, *access.readable]))
        cards = [f"nvidia.com/gpu={uuid}" for uuid in access.cards] or access.devices
        options = {
            "{mounts}": [f"--volume={path}:{path}:ro" for path in readable]
            + [f"--volume={path}:{path}:rw" for path in access.writable],
            "{gpus}": [f"--device={device}" for device in cards],
        }
        return [option for word in self._words for option in options.get(word, [word])]


def _within(paths: Iterable[Path], folders: Sequence[Path]) -> list[Path]:
    return [path for path in sorted(paths) if any(map(path.is_relative_to, folders))]
