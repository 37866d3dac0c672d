"""What only a real GPU can show. Each test skips where there is none."""

import json
import os
import re
import shutil
from importlib.util import find_spec

import pytest

from service.runners.nvml import cards
from service.runners.sandbox import bubblewrap_works
from tests.support.programs import ROOT

pytestmark = pytest.mark.skipif(not (cards() and find_spec("cupy")), reason="needs a GPU and CuPy")

LIBRARY = """
    import cupy

    SPIN = cupy.RawKernel('''extern "C" __global__ void spin(long long cycles) {{
        for (long long began = clock64(); clock64() - began < cycles;);
    }}''', "spin")
    ASIDE = cupy.cuda.Stream(non_blocking=True)

    def on_another_stream():
        with ASIDE:
            for _ in range({launches}):
                scratch = cupy.empty({launches} * 2**20, "uint8")
                SPIN((1,), (1,), (cupy.int64(200_000),))

    def on_the_host():
        sum(range({launches} * 5000))
    """
BENCHMARKS = """
    import cupy, lib
    from bench_suite import benchmark

    @benchmark("faults")
    def faults(xp):
        wild = cupy.RawKernel('extern "C" __global__ void k() { *(volatile int*)8 = 1; }', "k")
        return lambda: wild((1,), (1,), ())

    @benchmark("{place}", place=[lib.on_another_stream, lib.on_the_host])
    def work(xp, place):
        return place
    """


def rows_of(done, status):
    assert done.returncode == status, done.stderr
    return {row["name"]: row for row in json.loads(done.stdout)["benchmarks"]}


def test_a_fault_breaks_one_row_and_a_slowdown_is_placed(repo, lockstep):
    repo.commit({"lib.py": LIBRARY.format(launches=1), "benchmarks/b.py": BENCHMARKS})
    repo.write({"lib.py": LIBRARY.format(launches=2)})
    rows = rows_of(lockstep("bench", "--format", "json", cwd=repo.path), 1)
    print(*(f"{name}: {row['ratio']} {row['remarks']}" for name, row in rows.items()), sep="\n")
    assert [row["verdict"] for row in rows.values()] == ["broken", "regressed", "regressed"]
    assert "illegal memory access" in rows["faults"]["reason"]
    assert rows["on_another_stream"]["remarks"].startswith("kernel time +")
    assert "kernel launches 1 → 2; peak memory 1.05 MB → " in rows["on_another_stream"]["remarks"]
    assert re.fullmatch(r"host overhead \+[\d.]+ µs", rows["on_the_host"]["remarks"])


def test_an_edited_benchmark_shows_its_old_time(repo, lockstep):
    file = """
        import lib
        from bench_suite import benchmark

        @benchmark("spins")
        def spins(xp):
            return lambda: [lib.on_another_stream() for _ in range({})]
        """
    repo.commit({"lib.py": LIBRARY.format(launches=1), "benchmarks/b.py": file.format(1)})
    repo.write({"benchmarks/b.py": file.format(4)})
    row = rows_of(lockstep("bench", "--format", "json", cwd=repo.path), 0)["spins"]
    print(row)
    assert (row["verdict"], row["edited"]) == ("unchanged", True)
    # Four times the kernels, but only one wait for them.
    assert 3 < row["current"] / row["old_definition_value"] < 4.2


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_pytorch_is_timed_until_the_device_is_idle(repo, lockstep):
    shutil.copytree(ROOT / "examples/pytorch", repo.path, dirs_exist_ok=True)
    rows = rows_of(lockstep("bench", "--alone", "--format", "json", cwd=repo.path), 0)
    print({name: row["current"] for name, row in rows.items()})
    # Sixteen times the work. Launches alone would take the same time.
    assert rows["attention/2048"]["current"] > 3 * rows["attention/512"]["current"]


def test_the_doctor_names_the_card_and_what_it_can_see(lockstep):
    done = lockstep("doctor")
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert re.search(f"^GPU +{re.escape(cards()[0].model)}, ", done.stdout, re.MULTILINE)
    assert re.search("^Arrays +cupy", done.stdout, re.MULTILINE)
    assert re.search(r"^It can see +a change of \d", done.stdout, re.MULTILINE)


def test_a_pull_request_gets_gpu_timings_from_a_sandboxed_runner(service, repo):
    if not bubblewrap_works():
        pytest.skip("needs bubblewrap")
    shutil.copytree(ROOT / "examples/demo/main", repo.path, dirs_exist_ok=True)
    # A copy of this user's kernel cache, if there is one, saves minutes of compiling.
    if kernels := os.environ.get("CUPY_CACHE_DIR"):
        shutil.copytree(kernels, repo.path / "kernels")
    job = """
        [jobs.bench]
        benchmarks = ["benchmarks", "builtin"]
        env = { CUPY_CACHE_DIR = "kernels" }
        """
    repo.commit({"lockstep.toml": job})
    hub = service.add(repo)
    repo.git("switch", "--create", "tidy-softmax")
    shutil.copytree(ROOT / "examples/demo/branch", repo.path, dirs_exist_ok=True)
    repo.commit()
    service.start_runner(sandbox="bubblewrap", env={"CUDA_VISIBLE_DEVICES": cards()[0].uuid})
    comment = service.final_comment(hub, service.deliver(hub.open_pull("tidy-softmax")).number)
    print(comment)
    assert set(re.findall(r"^\| (\S+) .*regressed \|", comment, re.MULTILINE)) == {
        "tinygpu/softmax"
    }
    assert (
        len(re.findall(r"^\| (array|cuda|integration|kernel|latency)/.*s \|", comment, re.M)) >= 88
    )
    assert cards()[0].model in comment
    assert "broken" not in comment
