"""Write benchmarks for Lockstep.

@benchmark("scan/{dtype}", dtype=["float32", "int64"])
def scan(xp, dtype):
    a = xp.ones(512_000, dtype)
    return lambda: xp.cumsum(a)
"""

from bench_suite.definition import Skip, Timed, benchmark

__all__ = ["Skip", "Timed", "benchmark"]
