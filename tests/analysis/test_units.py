import pytest

from service.analysis import units


@pytest.mark.parametrize(
    "unit, to, factor",
    [
        ("µs", "ns", 1e3),
        ("μs", "ns", 1e3),
        ("Seconds", "ns", 1e9),
        ("ms/iter", "ns", 1e6),
        ("nanoseconds (ns)", "ns", 1),
        ("MiB", "bytes", 2**20),
        ("Megabytes", "kB", 1e3),
        ("GB/s", "MB/sec", 1e3),
        ("ops/ms", "ops per second", 1e3),
        ("TFLOPS", "GFLOP/s", 1e3),
        ("Mb/s", "MB/s", None),
        ("ns/byte", "ns", None),
        ("ops/s", "ns", None),
        ("", "ns", None),
    ],
)
def test_factor(unit, to, factor):
    assert units.factor(unit, to) == pytest.approx(factor)


@pytest.mark.parametrize(
    "direction, names",
    [
        (False, ["ns", "sec", "ns/op", "B/op", "allocs/op", "ms/frame"]),
        (True, ["req/s", "GB/s", "iter/sec", "tokens per second", "GFLOPS", "fps", "Hz"]),
        (None, ["", "Percent", "Megabytes", "score", "op"]),
    ],
)
def test_direction(direction, names):
    assert {name: units.higher_is_better(name) for name in names} == dict.fromkeys(names, direction)
