"""Uniform and normal values, into a new array or (`!`) an existing one."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect_distribution, expect_layout, expect_uniform
from bench_suite.suite._data import FLAT, HIGHEST, LOWEST, Array, poisoned

IN_PLACE = {"": False, "!": True}


@benchmark("array/random/rand{in_place}/Float32", in_place=IN_PLACE)
def uniform(xp: ModuleType, in_place: bool) -> Timed:
    generator, out = _generator(xp), poisoned(xp, FLAT) if in_place else None
    # Given `out` and no size, CuPy fills it with a single number.
    return _timed(lambda: generator.random(FLAT, np.float32, out), "float32", expect_uniform)


@benchmark("array/random/rand{in_place}/Int64", in_place=IN_PLACE)
def integers(xp: ModuleType, in_place: bool) -> Timed:
    generator, out = _generator(xp), poisoned(xp, FLAT, "int64") if in_place else None

    def call() -> Array:
        values = generator.integers(LOWEST, HIGHEST + 1, FLAT)
        if out is None:
            return values
        out[...] = values  # `integers` takes no `out`
        return out

    def check(values: Array) -> None:
        choices = np.arange(LOWEST, HIGHEST + 1)
        expect_distribution(values, LOWEST, HIGHEST, float(choices.mean()), float(choices.std()))

    return _timed(call, "int64", check)


@benchmark("array/random/randn{in_place}/Float32", in_place=IN_PLACE)
def normal(xp: ModuleType, in_place: bool) -> Timed:
    generator, out = _generator(xp), poisoned(xp, FLAT) if in_place else None
    return _timed(
        lambda: generator.standard_normal(FLAT, np.float32, out),
        "float32",
        lambda values: expect_distribution(values, -8, 8, mean=0, spread=1),
    )


def _generator(xp: ModuleType) -> Any:
    # Philox is seeded at once. CuPy's default, XORWOW, skips ahead in each of its threads.
    return xp.random.default_rng(1 if xp is np else xp.random.Philox4x3210(1))


def _timed(call: Callable[[], Array], dtype: str, check_values: Callable[[Array], None]) -> Timed:
    def check(result: Array) -> None:
        expect_layout(result, FLAT, dtype)
        check_values(result)

    return Timed(call, check, bytes_moved=FLAT[0] * np.dtype(dtype).itemsize)
