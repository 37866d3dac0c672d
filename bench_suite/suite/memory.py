"""Allocation, copies and transfers."""

import contextlib
import mmap
from types import ModuleType

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect, expect_layout, expect_new_array
from bench_suite.suite._data import MATRIX, Array, poisoned, seeded

HUGE_PAGE = 2 << 20


@benchmark("array/construct")
def construct(xp: ModuleType) -> Timed:
    return Timed(
        lambda: xp.empty(1, np.int64), check=lambda result: expect_layout(result, (1,), "int64")
    )


@benchmark("array/copy")
def copy(xp: ModuleType) -> Timed:
    a = seeded(xp, MATRIX)
    return Timed(
        a.copy, check=lambda result: expect_new_array(xp, result, a, a), bytes_moved=2 * a.nbytes
    )


@benchmark("array/copyto!/cpu_to_gpu", gpu_only=True)
def upload(xp: ModuleType) -> Timed:
    out = poisoned(xp, MATRIX)
    source = seeded(xp, MATRIX).get(out=host_buffer_like(out))

    def call() -> Array:
        out.set(source)
        return out

    return Timed(call, check=lambda result: expect(result, source), bytes_moved=out.nbytes)


@benchmark("array/copyto!/gpu_to_cpu", gpu_only=True)
def download(xp: ModuleType) -> Timed:
    a = seeded(xp, MATRIX)
    out = host_buffer_like(a)
    return Timed(
        lambda: a.get(out=out), check=lambda result: expect(result, a), bytes_moved=a.nbytes
    )


@benchmark("array/copyto!/gpu_to_gpu")
def copy_into(xp: ModuleType) -> Timed:
    a, out = seeded(xp, MATRIX), poisoned(xp, MATRIX)

    def call() -> Array:
        xp.copyto(out, a)
        return out

    return Timed(call, check=lambda result: expect(result, a), bytes_moved=2 * a.nbytes)


def host_buffer_like(a: Array) -> Array:
    """Pageable memory that lies alike in every process: newly mapped, aligned, and all touched.

    From malloc, the same transfer is 30% slower in some processes than in others.
    """
    mapping = mmap.mmap(-1, a.nbytes + 2 * HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # a kernel may be built without huge pages
        mapping.madvise(mmap.MADV_HUGEPAGE)
    offset = -np.frombuffer(mapping, np.uint8).ctypes.data % HUGE_PAGE
    buffer = np.frombuffer(mapping, a.dtype, a.size, offset).reshape(a.shape)
    buffer.fill(np.nan)
    return buffer
