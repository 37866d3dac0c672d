"""A chain of small kernels: launched one by one, captured as a graph, and replayed."""

from types import ModuleType
from typing import Any

import numpy as np

from bench_suite import Timed, benchmark
from bench_suite.suite._checks import expect, on_host, require
from bench_suite.suite._data import SMALL, Array, poisoned, seeded

KERNELS = 10


class Chain:
    """Each kernel adds 2 to the result of the one before."""

    def __init__(self, xp: ModuleType) -> None:
        self.xp = xp
        self.source = seeded(xp, SMALL)
        self.out = poisoned(xp, SMALL)
        xp.add(self.source, 2, out=xp.empty_like(self.out))  # loads the kernel before any capture

    def run(self) -> Array:
        add, out = self.xp.add, self.out
        add(self.source, 2, out=out)
        for _ in range(KERNELS - 1):
            add(out, 2, out=out)
        return out

    def capture(self, stream: Any) -> Any:
        with stream:
            stream.begin_capture()
            self.run()
            return stream.end_capture()

    def replay(self, graph: Any) -> Array:
        """A graph holds bare addresses: going through the chain keeps its arrays alive."""
        graph.launch()
        return self.out

    def check(self, result: Array) -> None:
        expect(result, on_host(self.source) + 2 * KERNELS, relative=1e-5)


@benchmark("cuda/graph/capture", gpu_only=True)
def capture(xp: ModuleType) -> Timed:
    chain, stream = Chain(xp), xp.cuda.Stream(non_blocking=True)

    def check(graph: Any) -> None:
        require(np.isnan(on_host(chain.out)).all(), "the kernels ran instead of being captured")
        chain.check(chain.replay(graph))

    return Timed(lambda: chain.capture(stream), check)


@benchmark("cuda/graph/eager", gpu_only=True)
def eager(xp: ModuleType) -> Timed:
    chain = Chain(xp)
    return Timed(chain.run, chain.check)


@benchmark("cuda/graph/launch", gpu_only=True)
def launch(xp: ModuleType) -> Timed:
    chain = Chain(xp)
    graph = chain.capture(xp.cuda.Stream(non_blocking=True))
    return Timed(lambda: chain.replay(graph), chain.check)
