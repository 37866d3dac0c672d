"""Kernel time and launch counts from CUPTI, which sees every library on the context.

Tracing slows launches, so it runs in processes of its own, after the verdicts.
"""

import ctypes
import statistics
import struct
import sys
from collections.abc import Iterator
from ctypes import POINTER, byref, c_size_t, c_uint32, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from bench_suite import Timed
from bench_suite.worker.timing import Wait

MEMCPY, MEMSET, KERNEL = 1, 2, 10  # CUpti_ActivityKind
RECORD = struct.Struct("I12xQQ")  # kind, start and end lie alike in all three
BUFFER_BYTES = 2**20
FLUSH_FORCED = 1

Requested = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
Completed = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class Tracer:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.buffers: dict[int, Any] = {}
        self.records: list[tuple[int, int, int]] = []
        self.callbacks = Requested(self._lend), Completed(self._read)
        self.refused = library.cuptiActivityRegisterCallbacks(*self.callbacks) or any(
            library.cuptiActivityEnable(kind) for kind in (MEMCPY, MEMSET, KERNEL)
        )

    def drain(self) -> list[tuple[int, int, int]]:
        self.library.cuptiActivityFlushAll(FLUSH_FORCED)
        records, self.records = self.records, []
        return records

    def _lend(self, address: Any, size: Any, most_records: Any) -> None:
        buffer = ctypes.create_string_buffer(BUFFER_BYTES)
        self.buffers[ctypes.addressof(buffer)] = buffer
        address[0], size[0], most_records[0] = ctypes.addressof(buffer), BUFFER_BYTES, 0

    def _read(self, _context: int, _stream: int, address: int, _size: int, filled: int) -> None:
        record = c_void_p()
        while not self.library.cuptiActivityGetNextRecord(
            c_void_p(address), c_size_t(filled), byref(record)
        ):
            self.records.append(RECORD.unpack(ctypes.string_at(record, RECORD.size)))
        del self.buffers[address]


def device_activity(timed: Timed, wait: Wait, calls: int) -> dict[str, Any]:
    """Medians over `calls`; empty where CUPTI is missing or refuses."""
    tracer = _tracer()
    if tracer is None or tracer.refused:
        return {}
    times, launches = [], []
    for _ in range(calls):
        if timed.reset:
            timed.reset()
        wait()
        tracer.drain()
        timed.call()
        wait()
        records = tracer.drain()
        times.append(_busy_time([(start, end) for _, start, end in records]))
        launches.append(sum(kind == KERNEL for kind, _, _ in records))
    return {"kernel_time": statistics.median(times), "launches": statistics.median_low(launches)}


def _busy_time(spans: list[tuple[int, int]]) -> int:
    """Kernels on several streams overlap, and count once."""
    total = reached = 0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


@cache
def _tracer() -> Tracer | None:
    path = next(_candidates(), None)
    return Tracer(ctypes.CDLL(str(path))) if path else None


def _candidates() -> Iterator[Path]:
    import cupy

    name = f"libcupti.so.{cupy.cuda.runtime.runtimeGetVersion() // 1000}"
    for entry in sys.path:
        yield from Path(entry).glob(f"nvidia/*/lib/{name}")
    if toolkit := cupy.cuda.get_cuda_path():
        for folder in ("lib64", "lib", "extras/CUPTI/lib64"):
            yield from Path(toolkit, folder).glob(name)
