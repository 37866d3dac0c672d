"""Copies with the dimensions in another order."""

from types import ModuleType

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect_new_array, on_host
from bench_suite.suite._data import MATRIX, Shape, seeded

# A shape and its axes' new order. Julia writes these orders (2,1), (3,1,2) and (2,1,4,3).
PERMUTATIONS = {
    "2d": (MATRIX, (1, 0)),
    "3d": ((25, 40, 512), (1, 2, 0)),
    "4d": ((10, 10, 10, 512), (1, 0, 3, 2)),
}


@benchmark("array/permutedims/{permutation}", permutation=PERMUTATIONS)
def permute(xp: ModuleType, permutation: tuple[Shape, tuple[int, ...]]) -> Timed:
    shape, axes = permutation
    a = seeded(xp, shape)
    return Timed(
        lambda: a.transpose(axes).copy(),
        check=lambda result: expect_new_array(xp, result, a, on_host(a).transpose(axes)),
        bytes_moved=2 * a.nbytes,
    )
