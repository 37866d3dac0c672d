"""The GPUs that this process may use, and the host-wide locks that give each to one job."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import pynvml

from service.errors import LockstepError
from service.pipeline.tags import satisfies
from service.protocol.job import JobSpec
from service.runners import nvml
from service.runners.processes import POLL_SECONDS, Access, Shell

DEVICES = Path("/dev")
DRIVER_DEVICES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "dxg")
SELECTORS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Gpu:
    id: str  # a UUID, or the index of another vendor's card
    card: nvml.Card | None = None

    @property
    def tags(self) -> set[str]:
        if not self.card:
            return set()
        return {"cuda", "nvidia", f"gpu={self.card.model}", f"cap={self.card.capability}"}


def visible() -> list[Gpu]:
    """NVIDIA's cards, less any that CUDA_VISIBLE_DEVICES leaves out."""
    found = [Gpu(card.uuid, card) for card in nvml.cards()]
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return found
    words = [word.strip() for word in chosen.split(",") if word.strip()]
    slices = [Gpu(word) for word in words if word.startswith("MIG-")]
    return slices or [
        gpu
        for word in words
        for gpu in found
        if gpu.id.startswith(word) or (gpu.card and word == str(gpu.card.index))
    ]


def offered(count: int | None, expected: bool) -> list[Gpu]:
    """A runner's GPUs. Without NVML they are only numbers: `count`, or one if `expected`."""
    found = visible()
    if not found:
        chosen = filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))
        count = int(expected) if count is None else count
        found = [Gpu(name) for name in list(chosen) or map(str, range(count))]
    if count and count > len(found):
        raise LockstepError(f"the runner is to use {count} GPUs, and {len(found)} are visible")
    return found[:count]


def tags(gpus: Sequence[Gpu]) -> set[str]:
    if not gpus:
        return {"cpu"}
    return {f"gpus={len(gpus)}", *(tag for gpu in gpus for tag in gpu.tags)}


def passed_through(gpus: Sequence[Gpu], access: Access) -> Access:
    """Adds these GPUs' devices, and of NVIDIA's cards no other."""
    names = list(DRIVER_DEVICES) if gpus else []
    for gpu in gpus:
        names += [_device_name(gpu.card)] if gpu.card else ["kfd", "dri", "nvidia*"]
    devices = [path for name in names for path in DEVICES.glob(name)]
    return replace(access, devices=devices, cards=[gpu.id for gpu in gpus if gpu.card])


def _device_name(card: nvml.Card) -> str:
    with suppress(pynvml.NVMLError):
        name = f"nvidia{pynvml.nvmlDeviceGetMinorNumber(card.handle)}"
        if (DEVICES / name).exists():
            return name
    # A container may show a card under another number than the driver's.
    return "nvidia[0-9]*" if len(nvml.cards()) == 1 else f"nvidia{card.index}"


def wanted(spec: JobSpec, present: int) -> int:
    by_default = 0 if spec.backend == "cpu" else min(1, present)
    return by_default if spec.gpus is None else spec.gpus


def matching(gpus: Sequence[Gpu], asked: Iterable[str]) -> list[Gpu]:
    """On a host with several models, those that a job's tags name."""
    named = [tag for tag in asked if any(satisfies(gpu.tags, [tag]) for gpu in gpus)]
    return [gpu for gpu in gpus if satisfies(gpu.tags, named)]


def selecting(gpus: Sequence[Gpu]) -> dict[str, str]:
    """Variables that show a program these GPUs alone."""
    names = SELECTORS[:1] if gpus and gpus[0].card else SELECTORS
    return dict.fromkeys(names, ",".join(gpu.id for gpu in gpus))


@dataclass(frozen=True)
class Locks:
    folder: Path

    def free(self, gpus: Sequence[Gpu]) -> list[Gpu]:
        with ExitStack() as stack:
            return [gpu for gpu in gpus if self._take(gpu.id, stack)]

    @contextmanager
    def trying(self, gpu: Gpu) -> Iterator[bool]:
        with ExitStack() as stack:
            yield self._take(gpu.id, stack)

    @contextmanager
    def hold(self, among: Sequence[Gpu], count: int, shell: Shell) -> Iterator[list[Gpu]]:
        """Waits for `count` of them.

        One waiter at a time collects cards. So two cannot deadlock with half each, and a job that
        wants several is not starved by those that want one.
        """
        if count > len(among):
            raise LockstepError(f"the job needs {count} GPUs, and this machine has {len(among)}")
        held: list[Gpu] = []
        with ExitStack() as cards:
            with ExitStack() as turn, shell.stop.clock_paused():
                my_turn, said = False, False
                while len(held) < count:
                    if count > 1:
                        my_turn = my_turn or self._take("several", turn)
                    for gpu in sorted(among, key=_in_use) if my_turn or count == 1 else ():
                        if len(held) < count and gpu not in held and self._take(gpu.id, cards):
                            held.append(gpu)
                    if len(held) < count:
                        if not said:
                            shell.say("Waiting for a GPU that another Lockstep job holds")
                        said = True
                        shell.stop.check()
                        time.sleep(POLL_SECONDS if count == 1 else POLL_SECONDS / 10)
            yield held

    def _take(self, name: str, stack: ExitStack) -> bool:
        with suppress(FileExistsError):
            self.folder.mkdir(parents=True)
            self.folder.chmod(0o1777)
        path = self.folder / f"{quote(name, safe='')}.lock"
        # Opened apart from being made: Linux refuses O_CREAT on another user's file in /tmp.
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            path.chmod(0o444)
        lock = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return False
        stack.callback(os.close, lock)
        return True


def wait_for_quiet(gpus: Sequence[Gpu], seconds: float, shell: Shell) -> None:
    if not any(map(_in_use, gpus)):
        return None
    shell.say(f"Another program is using the GPU; waiting up to {seconds:g} s for it to end")
    deadline = time.monotonic() + seconds
    with shell.stop.clock_paused():
        while any(map(_in_use, gpus)):
            shell.stop.check()
            if time.monotonic() > deadline:
                return shell.say("Measuring beside the other program")
            time.sleep(POLL_SECONDS)
    return None


def _in_use(gpu: Gpu) -> bool:
    return gpu.card is not None and gpu.card.busy()
