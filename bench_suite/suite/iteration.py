"""Finding, selecting and reading elements."""

from types import ModuleType

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect, on_host
from bench_suite.suite._data import FLAT, MATRIX, Along, Array, seeded

KINDS = {"bool": "bool", "int": "int64"}
READS = 10


@benchmark("array/iteration/findall/{dtype}", dtype=KINDS)
def find_all(xp: ModuleType, dtype: str) -> Timed:
    a = seeded(xp, FLAT, dtype)
    return Timed(
        lambda: xp.flatnonzero(_true_or_odd(a)),
        check=lambda result: expect(result, np.flatnonzero(on_host(a) % 2)),
    )


@benchmark("array/iteration/findfirst/{dtype}", dtype=KINDS)
def find_first(xp: ModuleType, dtype: str) -> Timed:
    a = seeded(xp, FLAT, dtype)
    a[:3].fill(0)  # so that 0, which an unwritten result may well hold, is the wrong answer
    return Timed(
        lambda: _true_or_odd(a).argmax(),
        check=lambda result: expect(result, np.flatnonzero(on_host(a) % 2)[0]),
    )


@benchmark(
    "array/iteration/findmin/{along}", along={"1d": Along(FLAT, None), "2d": Along(MATRIX, 1)}
)
def find_minimum(xp: ModuleType, along: Along) -> Timed:
    shape, axis = along
    a = seeded(xp, shape)

    def check(result: tuple[Array, Array]) -> None:
        minimum, index = result
        values = on_host(a)
        expect(minimum, values.min(axis))
        expect(index, values.argmin(axis))

    return Timed(lambda: (a.min(axis), a.argmin(axis)), check)


@benchmark("array/iteration/logical")
def select(xp: ModuleType) -> Timed:
    a, mask = seeded(xp, FLAT), seeded(xp, FLAT, "bool", seed=2)
    return Timed(lambda: a[mask], check=lambda result: expect(result, on_host(a)[on_host(mask)]))


@benchmark("array/iteration/scalar")
def read_elements(xp: ModuleType) -> Timed:
    a = seeded(xp, FLAT)
    return Timed(
        lambda: [a[i].item() for i in range(READS)],
        check=lambda result: expect(result, on_host(a)[:READS].tolist()),
    )


def _true_or_odd(a: Array) -> Array:
    return a if a.dtype.kind == "b" else a & 1
