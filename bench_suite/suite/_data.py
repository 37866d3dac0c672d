"""The suite's shapes and its seeded inputs."""

import functools
import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from bench_suite.suite._kernels import THREADS, blocks_for, raw_kernel

Array = Any  # NumPy's or CuPy's
Shape = tuple[int, ...]

MATRIX = (1000, 512)
FLAT = (512_000,)
LONG = (1_000_000, 3)
FLAT_LONG = (3_000_000,)
SMALL = (257,)

DTYPES = {"Float32": "float32", "Int64": "int64"}
LOWEST, HIGHEST = -10, 10  # of Int64 data, here and in _data.cu


class Along(NamedTuple):
    """An input's shape and the axis to work along; with None, the whole array."""

    shape: Shape
    axis: int | None


DIMENSIONS = {
    "1d": Along(FLAT, None),
    "dims=1": Along(MATRIX, 1),
    "dims=1L": Along(LONG, 1),
    "dims=2": Along(MATRIX, 0),
    "dims=2L": Along(LONG, 0),
}


def seeded(xp: ModuleType, shape: Shape, dtype: str = "float32", seed: int = 1) -> Array:
    """A new array of random values, the same in every process.

    A GPU makes its own: set-up runs in dozens of processes, and uploads would be most of its time.
    """
    if xp is np:
        return _seeded_on_host(math.prod(shape), dtype, seed).reshape(shape).copy()
    out = xp.empty(shape, dtype)
    fill = raw_kernel(xp, "_data.cu", f"random_{dtype}")
    fill((blocks_for(out.size),), (THREADS,), (out, np.uint32(out.size), np.uint32(seed)))
    return out


def poisoned(xp: ModuleType, shape: Shape, dtype: str = "float32") -> Array:
    """An output that fails its check wherever the call leaves it unwritten."""
    out = xp.empty(shape, dtype)
    out.fill(np.nan if dtype == "float32" else np.iinfo(dtype).min)
    return out


@functools.cache
def _seeded_on_host(size: int, dtype: str, seed: int) -> Array:
    generator = np.random.default_rng(seed)
    if dtype == "float32":
        return generator.random(size, np.float32)
    if dtype == "bool":
        return generator.integers(2, size=size, dtype=bool)
    return generator.integers(LOWEST, HIGHEST, size, endpoint=True)
