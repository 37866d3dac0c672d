import functools
import importlib
import pkgutil
import re
import subprocess
import sys
import tempfile

import numpy as np
import pytest

from bench_suite import definition, suite
from bench_suite.definition import WrongResult
from bench_suite.suite import _checks, _data, memory, synchronization, volumerhs
from bench_suite.suite._checks import on_host
from tests.support.programs import ROOT, sample

GROUPS = [m.name for m in pkgutil.iter_modules(suite.__path__, "bench_suite.suite.")]
for group in GROUPS:
    importlib.import_module(group)
ROWS = {row.name: row for row in definition.registered if row.set_up.__module__ in GROUPS}


@functools.cache
def cupy_with_a_gpu():
    try:
        import cupy
    except ImportError:
        return None
    return cupy if cupy.cuda.is_available() else None


@pytest.fixture
def cupy():
    yield cupy_with_a_gpu() or pytest.skip("no GPU")
    cupy_with_a_gpu().get_default_memory_pool().free_all_blocks()


@pytest.fixture(params=["numpy", "cupy"])
def xp(request):
    return np if request.param == "numpy" else request.getfixturevalue("cupy")


def set_up(xp, name):
    return ROWS[name].set_up(xp, **ROWS[name].arguments)


def corruptions(result):
    """Results that differ from a right one in one value, in all of them, or in size."""
    if isinstance(result, tuple | list):
        for index, part in enumerate(result):
            for wrong in corruptions(part):
                yield type(result)([*result[:index], wrong, *result[index + 1 :]])
    elif isinstance(result, str):
        yield result + "0"
    elif isinstance(result, int | float):
        yield 0
    elif isinstance(result, np.generic):
        yield from corruptions(np.asarray(result))
    elif hasattr(result, "shape"):
        wrong = result.copy()
        last = wrong.reshape(-1)[-1:]
        last += abs(last) + 100
        yield wrong
        wrong.fill(0)
        yield wrong
        yield result.reshape(-1)[:-1]


def expect_a_working_check(xp, name):
    timed = set_up(xp, name)
    result = timed.call()
    if xp is not np:
        xp.cuda.runtime.deviceSynchronize()
    assert timed.check(result) is None
    # Of a new, empty array only the layout is defined.
    wrong_results = [xp.empty(2, "int64")] if name == "array/construct" else corruptions(result)
    rejected = 0
    for wrong in wrong_results:
        with pytest.raises(WrongResult):
            timed.check(wrong)
        rejected += 1
    # These give no values. Their checks are tested further down.
    assert rejected or re.match("cuda/synchronization|cuda/graph/capture|kernel/launch", name)


def test_the_names_are_those_of_cuda_jl():
    comment = sample("samples/comments/cuda-jl-3413.txt").read_text()
    assert sorted(ROWS) == sorted(re.findall(r"^(.+?)\t[\d.]+ ns\t", comment, re.MULTILINE))


def test_there_are_88_rows_and_no_name_is_taken_twice():
    assert len(ROWS) == 88
    assert sum(row.set_up.__module__ in GROUPS for row in definition.registered) == 88


def test_only_transfers_and_cuda_features_need_a_gpu():
    needs_a_gpu = "cuda/|kernel/|integration/|latency/(precompile|ttfp)|array/copyto!/.*cpu"
    assert {name: row.gpu_only for name, row in ROWS.items()} == {
        name: bool(re.match(needs_a_gpu, name)) for name in ROWS
    }


def test_importing_the_suite_does_not_import_cupy():
    program = f"import sys; sys.modules['cupy'] = None; import {', '.join(GROUPS)}"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if not row.gpu_only])
def test_on_numpy_a_row_passes_its_check_and_a_corrupted_result_fails(name):
    expect_a_working_check(np, name)


@pytest.mark.parametrize("name", ROWS)
def test_on_a_gpu_a_row_passes_its_check_and_a_corrupted_result_fails(cupy, name):
    expect_a_working_check(cupy, name)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("array/reductions/reduce/Int64/dims=1", (1, 1000)),
        ("array/reductions/reduce/Int64/dims=2", (512, 1)),
        ("array/reductions/reduce/Int64/dims=1L", (1, 1_000_000)),
        ("array/reductions/reduce/Int64/dims=2L", (3, 1)),
        ("array/permutedims/2d", (1000, 512)),
        ("array/permutedims/3d", (25, 512, 40)),
        ("array/permutedims/4d", (10, 512, 10, 10)),
    ],
)
def test_a_result_has_the_reverse_of_its_shape_in_julia(name, shape):
    assert set_up(np, name).call().shape == tuple(n for n in reversed(shape) if n > 1)


def test_a_view_is_not_a_result(xp):
    a = _data.seeded(xp, (4, 3))
    with pytest.raises(WrongResult, match="view"):
        _checks.expect_new_array(xp, a[::-1], a, on_host(a)[::-1])
    with pytest.raises(WrongResult, match="order in memory"):
        _checks.expect_new_array(xp, a.copy().T, a, on_host(a).T)


def test_a_sort_by_key_must_be_in_order(xp):
    with pytest.raises(WrongResult, match="order of their sines"):
        set_up(xp, "array/sorting/by").check(_data.seeded(xp, _data.FLAT))


def test_a_reversal_in_place_that_does_nothing_fails(xp):
    with pytest.raises(WrongResult):
        set_up(xp, "array/reverse/1d_inplace").check(_data.seeded(xp, _data.FLAT))


def test_random_values_that_repeat_their_neighbours_fail():
    with pytest.raises(WrongResult, match="correlation"):
        _checks.expect_uniform(_data.seeded(np, (256_000,)).repeat(2))


def test_a_wrong_value_is_named_and_nan_is_within_no_tolerance():
    with pytest.raises(WrongResult, match=r"1 of 3 values .* element 1 is nan, expected 1\.0"):
        _checks.expect(np.array([1, np.nan, 1]), np.ones(3), relative=0.5)


def test_inputs_are_seeded_and_have_the_stated_ranges(xp):
    floats, integers, mask = (
        on_host(_data.seeded(xp, _data.FLAT, dtype)) for dtype in ("float32", "int64", "bool")
    )
    _checks.expect_uniform(floats)
    assert np.unique(integers).tolist() == list(range(-10, 11))
    assert mask.mean() == pytest.approx(0.5, abs=0.005)
    assert np.array_equal(floats, on_host(_data.seeded(xp, _data.FLAT)))
    assert not np.array_equal(floats, on_host(_data.seeded(xp, _data.FLAT, seed=2)))


def test_changing_an_input_does_not_reach_the_next_row(xp):
    _data.seeded(xp, _data.SMALL).fill(2)
    assert on_host(_data.seeded(xp, _data.SMALL)).max() < 1


def test_a_host_buffer_is_aligned_and_poisoned():
    buffer = memory.host_buffer_like(np.empty(_data.MATRIX, np.float32))
    assert buffer.ctypes.data % (2 << 20) == 0
    assert buffer.shape == _data.MATRIX
    assert np.isnan(buffer).all()


def test_the_import_is_of_the_package_that_the_worker_has(tmp_path, monkeypatch):
    (tmp_path / "arrays_under_test.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    timed = set_up(importlib.import_module("arrays_under_test"), "latency/import")
    assert timed.call() == str(tmp_path / "arrays_under_test.py")

    (tmp_path / "arrays_under_test.py").write_text("raise ImportError('no driver')")
    with pytest.raises(WrongResult, match="no driver"):
        timed.call()


def test_every_compilation_starts_cold_and_leaves_no_cache(cupy, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    timed = set_up(cupy, "latency/ttfp")
    timed.check(timed.call())
    assert not list(tmp_path.iterdir())


def test_a_wait_that_returns_early_fails(cupy, monkeypatch):
    monkeypatch.setattr(synchronization, "BUSY_CYCLES", 10**9)
    stream = cupy.cuda.Stream(non_blocking=True)
    with pytest.raises(WrongResult, match="still running"):
        synchronization.expect_to_wait(cupy, stream, lambda: None)
    stream.synchronize()


def test_a_graph_of_other_kernels_fails(cupy):
    ours, theirs = (set_up(cupy, "cuda/graph/capture") for _ in range(2))
    with pytest.raises(WrongResult, match="values are wrong"):
        ours.check(theirs.call())


def test_a_launch_that_launches_nothing_fails(cupy, monkeypatch):
    monkeypatch.setattr("bench_suite.suite.kernel.raw_kernel", lambda *_: lambda *_: None)
    with pytest.raises(WrongResult, match="no kernel"):
        set_up(cupy, "kernel/launch").check(None)


def test_volumerhs_needs_under_3_gb(cupy):
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        timed = set_up(cupy, "integration/volumerhs")
        timed.check(timed.call())
    assert 2.8e9 < pool.total_bytes() < 3e9


def test_the_derivative_matrix_is_exact_for_quartics():
    x, powers = volumerhs.LOBATTO_POINTS[:, None], np.arange(1, 5)
    assert volumerhs.derivative_matrix() @ x**powers == pytest.approx(powers * x ** (powers - 1))


def test_the_reference_volume_term_is_minus_the_divergence_of_the_flux():
    # Inside a unit cube, where the weak form has no surface terms, with the momentum (x, y², z³).
    z, y, x = np.meshgrid(*[volumerhs.LOBATTO_POINTS] * 3, indexing="ij")
    weights = np.array([9, 49, 64, 49, 9]) / 90
    mass = np.einsum("k,j,i->kji", weights, weights, weights)
    geometry = np.zeros((1, volumerhs.GEOMETRY_FIELDS, *volumerhs.NODES))
    geometry[:, [0, 4, 8]] = 1
    geometry[:, volumerhs.MASS], geometry[:, volumerhs.INVERSE_MASS] = mass, 1 / mass
    state = np.stack([np.ones_like(x), x, y**2, z**3, np.full_like(x, 10)])[None]

    density_change = volumerhs.reference(state, geometry)[0, 0]

    inside = np.s_[1:-1, 1:-1, 1:-1]
    assert density_change[inside] == pytest.approx(-(1 + 2 * y + 3 * z**2)[inside])
