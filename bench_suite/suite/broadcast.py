"""Element-wise kernels: one that fills a matrix, and one so small that the launch is the cost."""

from types import ModuleType

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect, on_host
from bench_suite.suite._data import MATRIX, SMALL, Array, poisoned, seeded


@benchmark("array/broadcast")
def fill(xp: ModuleType) -> Timed:
    out = poisoned(xp, MATRIX)

    def call() -> Array:
        out.fill(1)  # CuPy fills with 0 by a memset, which is no kernel
        return out

    return Timed(
        call,
        check=lambda result: expect(result, np.ones(MATRIX, np.float32)),
        bytes_moved=out.nbytes,
    )


@benchmark("array/broadcast launch")
def launch(xp: ModuleType) -> Timed:
    a, out = seeded(xp, SMALL), poisoned(xp, SMALL)
    return Timed(lambda: xp.add(a, 2, out=out), check=lambda result: expect(result, on_host(a) + 2))
