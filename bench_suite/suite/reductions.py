"""Sums, and sums of x + 1 in one pass."""

from types import ModuleType

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect_sums, on_host
from bench_suite.suite._data import DIMENSIONS, DTYPES, Along, Array, seeded


@benchmark("array/reductions/mapreduce/{dtype}/{along}", dtype=DTYPES, along=DIMENSIONS)
def mapreduce(xp: ModuleType, dtype: str, along: Along) -> Timed:
    shape, axis = along
    a = seeded(xp, shape, dtype)
    if xp is np:
        sum_plus_one = _unfused_sum_plus_one
    else:
        sum_plus_one = xp.ReductionKernel("T x", "T y", "x + 1", "a + b", "y = a", "0", "mapreduce")
    return Timed(
        lambda: sum_plus_one(a, axis=axis),
        check=lambda result: expect_sums(result, on_host(a) + 1, np.sum, axis),
        bytes_moved=_read_and_written(a, axis),
    )


@benchmark("array/reductions/reduce/{dtype}/{along}", dtype=DTYPES, along=DIMENSIONS)
def reduce(xp: ModuleType, dtype: str, along: Along) -> Timed:
    shape, axis = along
    a = seeded(xp, shape, dtype)
    return Timed(
        lambda: a.sum(axis),
        check=lambda result: expect_sums(result, on_host(a), np.sum, axis),
        bytes_moved=_read_and_written(a, axis),
    )


def _unfused_sum_plus_one(a: Array, axis: int | None) -> Array:
    return (a + 1).sum(axis)


def _read_and_written(a: Array, axis: int | None) -> int:
    terms_per_sum = a.size if axis is None else a.shape[axis]
    return int(a.nbytes + a.nbytes // terms_per_sum)
