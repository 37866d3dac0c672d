"""Sums of large matrices, by kernels with many arguments or a block for each column."""

from types import ModuleType

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect, on_host
from bench_suite.suite._data import Array, poisoned, seeded
from bench_suite.suite._kernels import THREADS, blocks_for, raw_kernel

COLUMNS, ROWS = SHAPE = (1536, 3072)

# A kernel, and the number of (a, b, out) triples that it takes.
VARIANTS = {"reference": ("add_reference", 1)} | {
    f"slices={n}": (f"add_slices_{n}", n) for n in (1, 2, 3)
}


@benchmark("integration/byval/{variant}", gpu_only=True, variant=VARIANTS)
def by_value(xp: ModuleType, variant: tuple[str, int]) -> Timed:
    name, slices = variant
    kernel = raw_kernel(xp, "integration.cu", name)
    a, b = (seeded(xp, (slices, *SHAPE), seed=seed) for seed in (1, 2))
    out = poisoned(xp, a.shape)
    grid = (blocks_for(COLUMNS * ROWS), slices)
    triples = [array[n] for n in range(slices) for array in (a, b, out)]
    arguments = (np.int32(COLUMNS * ROWS), *triples)

    def call() -> Array:
        kernel(grid, (THREADS,), arguments)
        return out

    return Timed(
        call,
        check=lambda result: expect(result, on_host(a) + on_host(b)),
        bytes_moved=3 * out.nbytes,
    )


@benchmark("integration/cudadevrt", gpu_only=True)
def add_row_vector(xp: ModuleType) -> Timed:
    kernel = raw_kernel(xp, "integration.cu", "add_row_vector")
    a, row, out = seeded(xp, SHAPE), seeded(xp, (COLUMNS, 1), seed=2), poisoned(xp, SHAPE)
    arguments = (np.int32(ROWS), a, row, out)

    def call() -> Array:
        kernel((COLUMNS,), (THREADS,), arguments)
        return out

    return Timed(
        call,
        check=lambda result: expect(result, on_host(a) + on_host(row)),
        bytes_moved=2 * a.nbytes + row.nbytes,
    )
