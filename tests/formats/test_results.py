# ruff: noqa: E501 - the table of real files reads best with a file a line
import codecs
import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.errors import LockstepError
from service.formats import results
from tests.support.programs import sample

# file, rows measured, broken and skipped, then one row's name, value and unit
SAMPLES = [
    ("julia-estimate-nested", 2, 0, 0, "fib/10", 246.038, "ns"),
    ("julia-estimate-single", 1, 0, 0, "benchmark", 12157862, "ns"),
    ("julia-trial-nested", 2, 0, 0, "collatz/34", 6458.8, "ns"),
    ("julia-pkgbenchmark", 2, 0, 0, "collatz/8765", 587803716, "ns"),
    ("julia-trial-no-header", 1, 0, 0, "mlogit", 16462170.5, "ns"),
    ("pytest-benchmark", 2, 0, 0, "bench.py::test_fib_20", 2960582.5, "ns"),
    ("pytest-benchmark-units", 4, 0, 0, "bench.py::test_fib_1", 143.76, "ns"),
    ("gbench-plain", 2, 0, 0, "fib_10", 214.990, "ns"),
    ("gbench-aggregates", 1, 0, 0, "eigen_predict_10x1x10/repeats:2/manual_time", 680.0735, "ns"),
    ("gbench-2018-gpu", 26, 0, 0, "NUMA_Memcpy_HostToGPU/8/0/0/manual_time", 13551.135, "ns"),
    ("gbench-errors", 3, 1, 1, "BM_sum/1024/repeats:3", 382.233, "ns"),
    ("nvbench-1.0", 48, 0, 38, "copy_type_sweep/Device=0 T=U8", 2292998.504, "ns"),
    ("nvbench-2021-layout", 2, 0, 0, "throughput_bench/Device=0", 264787, "ns"),
    ("nvbench-2021-skipped", 40, 0, 30, "runtime_skip/Device=0 Duration=0 Kramble=Foo", 4411.15, "ns"),
    ("asv-v2-params", 16, 0, 0, "benchmarks.TimeSuiteDecoratorSingle.time_keys(100)", 642.916, "ns"),
    ("asv-older", 19, 4, 1, "time_units.time_unit_parse", 11466400, "ns"),
    ("asv-older", 19, 4, 1, "time_other.time_parameterized(2)", 4e9, "ns"),
    ("asv-older", 19, 4, 1, "time_units.mem_unit", 344, "bytes"),
    ("asv-older", 19, 4, 1, "time_secondary.track_value", 42, ""),
    ("custom-smaller", 2, 0, 0, "My Custom Smaller Is Better Benchmark - CPU Load", 50, "Percent"),
    ("custom-bigger", 2, 0, 0, "My Custom Bigger Is Better Benchmark - Throughput", 70, "req/s"),
    ("bmf-latency", 3, 0, 0, "tests::benchmark_a", 3247, "ns"),
    ("bmf-measures", 6, 0, 0, "bench_play_game/Final Bytes", 0, ""),
    ("hyperfine", 2, 0, 0, "sleep 0.1", 106525000, "ns"),
]  # fmt: skip


def read(document, **settings):
    return results.read(json.dumps(document).encode(), "out.json", **settings)


def row(name="a", value=1, unit="ns"):
    return {"name": name, "value": value, "unit": unit}


@pytest.mark.parametrize("file, measured, broken, skipped, name, value, unit", SAMPLES)
def test_real_files(file, measured, broken, skipped, name, value, unit):
    run = results.read(sample(f"samples/results/{file}.json").read_bytes(), file)
    outcomes = Counter(each.outcome for each in run.results)
    assert outcomes == Counter(measured=measured, broken=broken, skipped=skipped)
    [found] = [each for each in run.results if each.name == name]
    assert (found.value, found.unit) == (pytest.approx(value, rel=1e-5), unit)


def trial(times):
    return ["Trial", {"times": times, "allocs": 3, "memory": 96}]


def julia(**leaves):
    group = ["BenchmarkGroup", {"data": {"scan": ["BenchmarkGroup", {"data": leaves}]}}]
    return [{"Julia": "1.11.1", "BenchmarkTools": "1.6.0"}, [group]]


def google(*rows):
    return {"context": {}, "benchmarks": [{"time_unit": "us", **each} for each in rows]}


def nvbench(**state):
    return {
        "devices": [{"name": "NVIDIA H100"}],
        "benchmarks": [{"name": "scan", "states": [{"name": "Device=0", **state}]}],
    }


def asv(**entries):
    return {"result_columns": ["result", "params", "version", "samples"], "results": entries}


SUMMARY = {"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": "2e-06"}]}
OWN_FILES = {
    "BenchmarkTools": julia(f32=trial([1000, 9000, 2000])),
    "pytest-benchmark": {"benchmarks": [{"name": "test_scan", "stats": {"median": 2e-6}}]},
    "Google Benchmark": google(*({"name": "scan", "real_time": time} for time in (1, 9, 2))),
    "NVBench": nvbench(summaries=[SUMMARY]),
    "asv": asv(time_scan=[[2e-6], [["8"]], "v1", [[1e-6, 2e-6, 9e-6]]]),
    "hyperfine": {"results": [{"command": "scan", "times": [1e-6, 9e-6, 2e-6]}]},
    "github-action-benchmark": [row("scan", 0.002, "ms")],
    "Bencher": {"scan": {"latency": {"value": 2000}}},
    "Lockstep": {
        "lockstep_format": 1,
        "head": {},
        "benchmarks": [{"name": "scan", "generations": [{"stage": 0, "base": [1], "head": [2e3]}]}],
    },
}


@pytest.mark.parametrize("format", OWN_FILES)
def test_each_format_is_known_by_its_content(format):
    run = read(OWN_FILES[format])
    [result] = run.results
    assert (run.format, run.notes) == (format, [])
    assert (result.value, result.unit) == (pytest.approx(2000), "ns")
    assert result.higher_is_better is False


def test_samples_and_allocations_are_kept():
    [result] = read(OWN_FILES["BenchmarkTools"]).results
    assert (result.name, result.samples) == ("scan/f32", [1000, 9000, 2000])
    assert result.extras == {"allocations": 3, "bytes": 96}


@pytest.mark.parametrize(
    "document, outcome, reason",
    [
        (google({"name": "a", "error_occurred": True, "error_message": "no"}), "broken", "no"),
        (google({"name": "a", "skipped": True, "skip_message": "1 GPU"}), "skipped", "1 GPU"),
        (nvbench(is_skipped=True, skip_reason="too big"), "skipped", "too big"),
        (nvbench(is_skipped=True, skip_reason="Unexpected error: oom"), "broken", "oom"),
        (asv(time_a=[None]), "broken", "failed"),
        (asv(time_a=[[float("nan")], []]), "skipped", "skipped"),
        ({"results": [{"command": "a", "median": 1, "exit_codes": [0, 3]}]}, "broken", "status 3"),
    ],
)
def test_errors_and_skips_are_kept(document, outcome, reason):
    [result] = read(document).results
    assert (result.outcome, result.value) == (outcome, None)
    assert reason in result.reason


def test_an_old_google_benchmark_may_be_named_like_an_aggregate():
    names = "BM_mean", "BM_a_mean", "BM_a_median", "BM_a_stddev"
    run = read(google(*({"name": name, "real_time": i} for i, name in enumerate(names, 1))))
    assert {each.name: each.value for each in run.results} == {"BM_mean": 1000, "BM_a": 3000}


@pytest.mark.parametrize("value", [-1, float("nan"), float("inf"), None, True, "fast", 10**400])
def test_an_impossible_time_is_refused_by_name(value):
    with pytest.raises(LockstepError, match=r"out\.json: 'sort': a time must be a finite"):
        read([row(), row("sort", value)])
    with pytest.raises(LockstepError, match="'scan/f32'"):
        read(julia(f32=trial([1, value, 3])))


@pytest.mark.parametrize(
    "document", [[], {}, google(), {"results": []}, julia(f32=["Parameters", {}]), asv()]
)
def test_a_file_with_no_measurements_is_an_error(document):
    with pytest.raises(LockstepError, match="no measurements"):
        read(document)


def test_what_the_file_leaves_open_is_said_and_can_be_set():
    document = [row("heap", 5, "MB"), row("rate", 5, "req/s"), row("wait", 5, "")]
    unit_note, direction_note = read(document).notes
    assert "'wait'" in unit_note and "--unit" in unit_note
    assert "'heap', 'wait'" in direction_note and "--lower-is-better" in direction_note
    run = read(document, unit="ms", higher_is_better=False)
    assert [(each.value, each.higher_is_better) for each in run.results] == [
        (5, False),
        (5, True),
        (5e6, False),
    ]
    assert not run.notes


def test_rows_that_share_a_name_are_all_kept():
    run = read([row("a"), row("a", unit="MB"), row("b"), row("b"), row("b (2)")])
    names = [each.name for each in run.results]
    assert names == ["a (ns)", "a (MB)", "b", "b (2)", "b (2) (2)"]


def test_files_as_windows_saves_them():
    text = json.dumps([row("größe", 2, "µs")], indent=1, ensure_ascii=False).replace("\n", "\r\n")
    for data in codecs.BOM_UTF8 + text.encode(), text.encode("utf-16"):
        [result] = results.read(data, "out.json").results
        assert (result.name, result.value) == ("größe", 2000)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(OWN_FILES.values())), st.data())
def test_damage_gives_sound_values_or_a_clear_error(document, data):
    def damaged(node):
        if not isinstance(node, dict | list) or not node or not data.draw(st.integers(0, 5)):
            return data.draw(JSON)
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        copy = node.copy()
        copy[key] = damaged(node[key])
        return copy

    try:
        run = read(damaged(document))
    except LockstepError as error:
        assert "out.json" in str(error)
    else:
        assert all(each.outcome != "measured" or 0 <= each.value < 1e309 for each in run.results)
