"""Three ways to wait for a stream or the whole device, timed while it is idle."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import require
from bench_suite.suite._kernels import raw_kernel

SPINS = 256
BUSY_CYCLES = 10_000_000  # about 5 ms


@benchmark(
    "cuda/synchronization/{scope}/{manner}",
    gpu_only=True,
    scope=["context", "stream"],
    manner=["auto", "blocking", "nonblocking"],
)
def synchronize(xp: ModuleType, scope: str, manner: str) -> Timed:
    stream = xp.cuda.Stream(non_blocking=True)
    if scope == "stream":
        watched, blocking = stream, stream.synchronize
    else:
        # A device cannot be polled. Its default stream can, and the last wait covers the others.
        watched, blocking = xp.cuda.Stream.null, xp.cuda.runtime.deviceSynchronize
    # The thread sleeps on such an event, where the driver's other waits spin on the core.
    event = xp.cuda.Event(block=True, disable_timing=True)

    def nonblocking() -> None:
        event.record(watched)
        event.synchronize()
        blocking()

    def auto() -> None:
        for _ in range(SPINS):
            if watched.done:
                blocking()
                return
        nonblocking()

    wait = {"auto": auto, "blocking": blocking, "nonblocking": nonblocking}[manner]
    return Timed(wait, check=lambda _: expect_to_wait(xp, stream, wait))


def expect_to_wait(xp: ModuleType, stream: Any, wait: Callable[[], None]) -> None:
    raw_kernel(xp, "kernel.cu", "stay_busy")((1,), (1,), (np.int64(BUSY_CYCLES),), stream=stream)
    wait()
    require(stream.done, "the wait ended while a kernel was still running")
