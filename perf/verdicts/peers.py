"""One run of one peer over the same rows: python -m perf.verdicts.peers PEER SECONDS_A_ROW FILE

FILE gets {statistic: {row: seconds}}. A peer is later judged by its best statistic.
"""

import json
import os
import runpy
import sys
import time
from pathlib import Path

import numpy as np

from bench_suite.definition import registered

PROJECT = Path(__file__).with_name("project")
SPIN = 'extern "C" __global__ void spin() { for (long long t = clock64(); clock64() - t < 1e7;); }'


def rows():
    if not registered:
        sys.path.insert(0, str(PROJECT))
        runpy.run_path(str(PROJECT / "benchmarks/rows.py"))
    return registered


def warmed_up(row):
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    call = row.set_up(cupy, **row.arguments).call
    call()
    cupy.cuda.runtime.deviceSynchronize()
    return call


def minimum_of_samples(seconds, _file):
    """CUDA.jl's way."""
    from cupy.cuda.runtime import deviceSynchronize

    found = {}
    for row in rows():
        call, samples = warmed_up(row), []
        end = time.perf_counter() + seconds
        while (began := time.perf_counter()) < end or not samples:
            call()
            deviceSynchronize()
            samples.append(time.perf_counter() - began)
        found[row.name] = min(samples)
    return {"min": found}


def cupyx_profiler(seconds, _file):
    from cupyx.profiler import benchmark

    found = {"mean": {}, "median": {}, "min": {}}
    for row in rows():
        times = benchmark(warmed_up(row), n_repeat=10**9, max_duration=seconds).gpu_times[0]
        for statistic, values in found.items():
            values[row.name] = float(getattr(np, statistic)(times))
    return found


def pytest_benchmark(seconds, file):
    import pytest

    options = [f"--benchmark-max-time={seconds}", f"--benchmark-json={file}", "--noconftest", "-q"]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options += ["-p", "pytest_benchmark.plugin", "-c", os.devnull, "-p", "no:cacheprovider"]
    # Its JSON holds every sample unless the run is told to drop them, which only a hook can do.
    pytest.main([str(PROJECT.with_name("under_pytest.py")), *options], plugins=[WithoutSamples()])
    results = json.loads(file.read_text())["benchmarks"]
    return {
        statistic: {each["param"]: each["stats"][statistic] for each in results}
        for statistic in ("mean", "median", "min")
    }


class WithoutSamples:
    def pytest_benchmark_update_json(self, output_json):
        for each in output_json["benchmarks"]:
            each["stats"].pop("data", None)


def nvbench(seconds, file):
    import cupy
    from cuda import bench

    stream = cupy.cuda.Stream(non_blocking=True)
    stream.use()
    spin = cupy.RawKernel(SPIN, "spin")

    def measuring(row):
        def measure(state):
            call = warmed_up(row)
            spin((1,), (1,), ())
            spun = stream.record()
            call()
            waits = spun.done or "synchronization" in row.name  # NVBench must be told
            state.set_stream(stream)
            state.exec(lambda _launch: call(), batched=False, sync=waits)

        return measure

    for row in rows():
        bench.register(measuring(row)).set_name(row.name)
    limits = ["--timeout", str(seconds), "--min-time", str(seconds)]
    bench.run_all_benchmarks(["nvbench", "--quiet", *limits, "--json", str(file)])
    summaries = {
        (each["name"], summary["tag"]): float(summary["data"][0]["value"])
        for each in json.loads(file.read_text())["benchmarks"]
        for summary in each["states"][0]["summaries"] or []
        if summary["tag"].startswith("nv/cold/time/gpu/")
    }
    return {
        statistic: {name: v for (name, tag), v in summaries.items() if tag.endswith(statistic)}
        for statistic in ("mean", "median", "min")
    }


PEERS = {
    "NVBench": nvbench,
    "minimum of samples": minimum_of_samples,
    "cupyx.profiler.benchmark": cupyx_profiler,
    "pytest-benchmark": pytest_benchmark,
}

if __name__ == "__main__":
    peer, seconds, file = sys.argv[1], float(sys.argv[2]), Path(sys.argv[3])
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[-1]})
    file.write_text(json.dumps(PEERS[peer](seconds, file)))
