"""What NVIDIA's driver says of its cards. Everything here reads; nothing sets."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pynvml

T = TypeVar("T")

THROTTLE_REASONS = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "heat",
    0x40: "heat",
    0x80: "power brake",
}


def _ask(question: Callable[[], T], otherwise: T) -> T:
    """Each kind of card, and each container, leaves some questions unanswered."""
    try:
        return question()
    except pynvml.NVMLError:
        return otherwise


@dataclass(frozen=True)
class Card:
    uuid: str
    index: int
    model: str
    capability: str
    driver: str
    handle: Any = field(default=None, repr=False, compare=False)

    def compute_processes(self) -> list[int]:
        """Their ids, which may be those of another namespace."""
        running: list[Any] = _ask(
            lambda: pynvml.nvmlDeviceGetComputeRunningProcesses(self.handle), []
        )
        return [process.pid for process in running]

    def busy(self) -> bool:
        """Whether a compute process is using it now. A desktop or an idle context is not."""
        load = _ask(lambda: pynvml.nvmlDeviceGetUtilizationRates(self.handle).gpu, 0)
        return load > 0 and bool(self.compute_processes())

    def free_memory(self) -> int | None:
        return _ask(lambda: pynvml.nvmlDeviceGetMemoryInfo(self.handle).free, None)

    def clock(self) -> int | None:
        """MHz."""
        return _ask(lambda: pynvml.nvmlDeviceGetClockInfo(self.handle, pynvml.NVML_CLOCK_SM), None)

    def throttle_reasons(self) -> set[str]:
        bits = _ask(lambda: pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(self.handle), 0)
        return {reason for bit, reason in THROTTLE_REASONS.items() if bits & bit}

    def exclusive(self) -> bool:
        """Whether its compute mode admits one process at a time."""
        mode = _ask(lambda: pynvml.nvmlDeviceGetComputeMode(self.handle), None)
        return bool(mode == pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)


@functools.cache
def _started() -> bool:
    return _ask(lambda: pynvml.nvmlInit() or True, False)


def cards() -> list[Card]:
    """Those that answer; none where there is no driver."""
    count = _ask(pynvml.nvmlDeviceGetCount, 0) if _started() else 0
    found = (_ask(functools.partial(_card, index), None) for index in range(count))
    return [card for card in found if card]


def find_card(uuid: str | None) -> Card | None:
    return next((card for card in cards() if card.uuid == uuid), None) if uuid else None


def _card(index: int) -> Card:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    return Card(
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        index=index,
        model=pynvml.nvmlDeviceGetName(handle),
        capability="{}.{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(handle)),
        driver=pynvml.nvmlSystemGetDriverVersion(),
        handle=handle,
    )
