"""What differs between timing on a GPU and on the CPU."""

import random
import sys
from importlib.util import find_spec
from typing import Any

import numpy as np

from bench_suite import Timed
from bench_suite.worker import timing

CROWDED_SECONDS = 0.00015  # for an empty kernel; an H100 takes 10 µs alone, and 600 in company
COPY_BYTES = 256 * 2**20  # several times any card's cache


class Cpu:
    def __init__(self) -> None:
        self.xp: Any = np
        self.synchronize: timing.Wait = tuple  # nothing to wait for: the cheapest call there is

    def begin(self) -> None:
        """Every benchmark starts from the same state, on both sides."""
        random.seed(0)
        np.random.seed(0)

    def free_memory(self) -> None:
        pass

    def healthy(self) -> bool:
        return True

    def crowded(self) -> bool:
        return False

    def copy_rate(self) -> float | None:
        return None

    def profile(self, timed: Timed, calls: int) -> dict[str, Any]:
        return {}


class Cuda(Cpu):
    def __init__(self) -> None:
        if find_spec("cupy") is None:
            raise ImportError(f"{sys.executable} has no CuPy: install it, or use the cpu back end")
        import cupy

        self.xp = cupy
        # The whole context, so that work on any stream, and any library's, is waited for.
        self.synchronize = cupy.cuda.runtime.deviceSynchronize
        cupy.cuda.runtime.free(0)
        self.nothing = cupy.RawKernel('extern "C" __global__ void nothing() {}', "nothing")

    def begin(self) -> None:
        super().begin()
        self.xp.cuda.Stream.null.use()
        self.xp.random.reset_states()  # the next generator takes its seed from CUPY_SEED

    def free_memory(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()
        self.xp.get_default_pinned_memory_pool().free_all_blocks()
        if torch := _torch_on_gpu():
            torch.cuda.empty_cache()

    def healthy(self) -> bool:
        try:
            self.synchronize()
        except self.xp.cuda.runtime.CUDARuntimeError:
            return False
        return True

    def crowded(self) -> bool:
        """Whether another program has work on the card, so that even an empty kernel must queue.

        Every call then takes about one turn of the card's scheduler, however fast it is itself.
        """
        launch = Timed(lambda: self.nothing((1,), (1,), ()))
        return all(timing.once(launch, self.synchronize) > CROWDED_SECONDS for _ in range(3))

    def copy_rate(self) -> float | None:
        source, target = (self.xp.cuda.alloc(COPY_BYTES) for _ in range(2))
        source.memset(1, COPY_BYTES)
        copy = Timed(lambda: target.copy_from_device(source, COPY_BYTES))
        best = timing.time_slice(copy, self.synchronize, 0.005, settle=True).steady
        return 2 * COPY_BYTES / best * 1e9

    def profile(self, timed: Timed, calls: int) -> dict[str, Any]:
        from bench_suite.worker.cupti import device_activity

        return {"peak_bytes": self._peak_bytes(timed)} | device_activity(
            timed, self.synchronize, calls
        )

    def _peak_bytes(self, timed: Timed) -> int:
        """The most that one call holds from the pools, beyond its inputs."""
        held = [0]

        class Hook(self.xp.cuda.MemoryHook):  # type: ignore[misc, name-defined]
            name = "lockstep"

            def malloc_postprocess(self, mem_size: int, **_: Any) -> None:
                held.append(held[-1] + mem_size)

            def free_postprocess(self, mem_size: int, **_: Any) -> None:
                held.append(held[-1] - mem_size)

        if timed.reset:
            timed.reset()
        if torch := _torch_on_gpu():
            torch.cuda.reset_peak_memory_stats()
            inputs = torch.cuda.memory_allocated()
        with Hook():
            timed.call()
        self.synchronize()
        return max(held) + (int(torch.cuda.max_memory_allocated() - inputs) if torch else 0)


def _torch_on_gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None
