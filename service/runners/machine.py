"""The machine under a measurement: how many workers it holds, and the card's state meanwhile."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from service.analysis.measurement import Conditions
from service.runners.nvml import Card
from service.runners.workers import Worker

USABLE_SHARE = 0.9  # of the free memory


class Machine:
    def __init__(self, card: Card | None) -> None:
        self.card = card
        self.exclusive = card is not None and card.exclusive()
        self.copy_rate: float | None = None
        self.clocks: list[int] = []
        self.throttle_reasons: set[str] = set()
        self.foreign_processes = 0
        self.free_on_host = 1
        self.free_on_card: int | None = None

    def observe_idle(self) -> None:
        """Call it while no worker has opened the card: whatever holds it then is foreign."""
        self.free_on_host = min([psutil.virtual_memory().available, *_cgroup_limits()])
        self.free_on_card = self.card.free_memory() if self.card else None
        if self.card:
            others = len(self.card.compute_processes())
            self.foreign_processes = max(self.foreign_processes, others)

    def observe_load(self) -> None:
        if self.card:
            self.throttle_reasons |= self.card.throttle_reasons()
            if clock := self.card.clock():
                self.clocks.append(clock)

    def room_for(self, workers: Sequence[Worker]) -> int:
        """How many sets of workers like these, holding what they now hold, fit at once."""
        shares = [sum(map(_resident, workers)) / self.free_on_host]
        if self.card and self.free_on_card and (free := self.card.free_memory()) is not None:
            shares.append(1 - free / self.free_on_card)
        return max(1, int(USABLE_SHARE / max(*shares, 0.001)))

    def conditions(self) -> Conditions:
        return Conditions(
            lowest_clock=min(self.clocks, default=None),
            highest_clock=max(self.clocks, default=None),
            throttle_reasons=sorted(self.throttle_reasons),
            foreign_processes=self.foreign_processes,
            copy_rate=self.copy_rate,
        )


def _resident(worker: Worker) -> int:
    with suppress(psutil.Error):
        return int(psutil.Process(worker.timing_pid).memory_info().rss)
    return 0


def _cgroup_limits() -> Iterator[int]:
    """Under Slurm or in a container, the host's free memory is not ours to take."""
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):
                yield int(Path("/sys/fs/cgroup", group, "memory.max").read_text())
