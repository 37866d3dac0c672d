"""Sorted copies: flat, along the contiguous axis, and by a key."""

from types import ModuleType

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect, on_host, require
from bench_suite.suite._data import FLAT, MATRIX, Array, Shape, seeded


@benchmark("array/sorting/{shape}", shape={"1d": FLAT, "2d": MATRIX})
def sort(xp: ModuleType, shape: Shape) -> Timed:
    a = seeded(xp, shape)
    return Timed(lambda: xp.sort(a), check=lambda result: expect(result, np.sort(on_host(a))))


@benchmark("array/sorting/by")
def sort_by_sine(xp: ModuleType) -> Timed:
    a = seeded(xp, FLAT)

    def check(result: Array) -> None:
        values = on_host(result)
        expect(np.sort(values), np.sort(on_host(a)))
        # Close values share a Float32 sine, and a GPU rounds it differently from NumPy.
        steps = np.diff(np.sin(values, dtype=np.float64))
        require(steps.min() > -1e-6, "the values are not in the order of their sines")

    return Timed(lambda: a[xp.argsort(xp.sin(a))], check)
