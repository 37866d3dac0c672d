"""Raw kernels: the cost of a launch, of an occupancy query, and of the simplest work."""

from types import ModuleType

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect, expect_layout, expect_uniform, require
from bench_suite.suite._data import MATRIX, Array, poisoned, seeded
from bench_suite.suite._kernels import raw_kernel

GRID, BLOCK = MATRIX[:1], MATRIX[1:]  # a thread for each element


@benchmark("kernel/indexing{checked}", gpu_only=True, checked={"": False, "_checked": True})
def indexing(xp: ModuleType, checked: bool) -> Timed:
    a, out = seeded(xp, MATRIX), poisoned(xp, MATRIX)
    kernel = raw_kernel(xp, "kernel.cu", "copy_checked" if checked else "copy_unchecked")
    arguments = (out, a, np.int32(out.size), np.int32(a.size)) if checked else (out, a)

    def call() -> Array:
        kernel(GRID, BLOCK, arguments)
        return out

    return Timed(call, check=lambda result: expect(result, a), bytes_moved=2 * a.nbytes)


@benchmark("kernel/launch", gpu_only=True)
def launch(xp: ModuleType) -> Timed:
    kernel = raw_kernel(xp, "kernel.cu", "do_nothing")

    def call() -> None:
        kernel((1,), (1,), ())

    def check(_: None) -> None:
        # An empty kernel leaves no trace, except in a graph.
        with xp.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            call()
            graph = stream.end_capture()
        require("do_nothing" in graph.debug_dot_str(), "the call launched no kernel")

    return Timed(call, check)


@benchmark("kernel/occupancy", gpu_only=True)
def occupancy(xp: ModuleType) -> Timed:
    driver, function = xp.cuda.driver, raw_kernel(xp, "kernel.cu", "do_nothing").kernel

    def check(result: tuple[int, int]) -> None:
        blocks, threads = result
        device = xp.cuda.Device().attributes
        require(0 < threads <= device["MaxThreadsPerBlock"], f"no block has {threads} threads")
        resident = driver.occupancyMaxActiveBlocksPerMultiprocessor(function.ptr, threads, 0)
        expect(blocks, resident * device["MultiProcessorCount"])

    return Timed(lambda: driver.occupancyMaxPotentialBlockSize(function.ptr, 0, 0), check)


@benchmark("kernel/rand", gpu_only=True)
def rand(xp: ModuleType) -> Timed:
    out = poisoned(xp, MATRIX)
    kernel = raw_kernel(xp, "_data.cu", "random_float32")
    arguments = (out, np.uint32(out.size), np.uint32(1))

    def call() -> Array:
        kernel(GRID, BLOCK, arguments)
        return out

    def check(result: Array) -> None:
        expect_layout(result, MATRIX, "float32")
        expect_uniform(result)

    return Timed(call, check, bytes_moved=out.nbytes)
