"""Reversal, into a new array or in place."""

from types import ModuleType

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect, expect_new_array, on_host
from bench_suite.suite._data import FLAT, FLAT_LONG, LONG, MATRIX, Along, Array, seeded

REVERSALS = {
    "1d": Along(FLAT, 0),
    "1dL": Along(FLAT_LONG, 0),
    "2d": Along(MATRIX, 1),
    "2dL": Along(LONG, 1),
}


@benchmark("array/reverse/{along}", along=REVERSALS)
def reverse(xp: ModuleType, along: Along) -> Timed:
    shape, axis = along
    a = seeded(xp, shape)
    return Timed(
        lambda: xp.flip(a, axis).copy(),
        check=lambda result: expect_new_array(xp, result, a, np.flip(on_host(a), axis)),
        bytes_moved=2 * a.nbytes,
    )


@benchmark("array/reverse/{along}_inplace", along=REVERSALS | {"2dL": Along(LONG, 0)})
def reverse_in_place(xp: ModuleType, along: Along) -> Timed:
    shape, axis = along
    a = seeded(xp, shape)

    def call() -> Array:
        a[...] = xp.flip(a, axis).copy()
        return a

    return Timed(
        call,
        check=lambda result: expect(result, np.flip(on_host(seeded(xp, shape)), axis)),
        bytes_moved=2 * a.nbytes,
    )
