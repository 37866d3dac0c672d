"""Running sums, flat or along a dimension."""

from types import ModuleType

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect_sums, on_host
from bench_suite.suite._data import DIMENSIONS, DTYPES, Along, seeded


@benchmark("array/accumulate/{dtype}/{along}", dtype=DTYPES, along=DIMENSIONS)
def accumulate(xp: ModuleType, dtype: str, along: Along) -> Timed:
    shape, axis = along
    a = seeded(xp, shape, dtype)
    return Timed(
        lambda: xp.cumsum(a, axis),
        check=lambda result: expect_sums(result, on_host(a), np.cumsum, axis),
        bytes_moved=2 * a.nbytes,
    )
