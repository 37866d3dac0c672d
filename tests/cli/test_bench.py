"""`lockstep bench`, from a user's repository to its verdicts."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from tests.support.bench import BENCHMARK, LIBRARY
from tests.support.programs import LOCKSTEP
from tests.support.service import until


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_uncommitted_slowdown_regresses_and_the_checkout_is_untouched(repo, bench):
    repo.commit({"src/lib/__init__.py": LIBRARY.format(100), "benchmarks/b.py": BENCHMARK})
    repo.write({"src/lib/__init__.py": LIBRARY.format(150)})
    before = snapshot(repo.path)
    rows = bench(status=1)
    assert rows["work"]["verdict"] == "regressed"
    assert rows["work"]["ratio"] == pytest.approx(1.5, rel=0.1)
    assert rows["work"]["current"] / rows["work"]["previous"] == pytest.approx(
        rows["work"]["ratio"]
    )
    assert "CPU back end" in rows[""]["headline"]
    assert snapshot(repo.path) == before


def test_the_base_is_the_merge_base_however_main_has_moved(repo, bench):
    repo.commit({"lib.py": LIBRARY.format(100), "benchmarks/b.py": BENCHMARK})
    repo.git("branch", "topic")
    repo.commit({"lib.py": LIBRARY.format(50)})
    repo.git("switch", "topic")
    repo.commit({"notes.txt": "harmless"})
    assert bench(status=0)["work"]["verdict"] == "unchanged"


def test_each_kind_of_failure_is_its_rows_alone(repo, bench):
    failures = """
        import os, time
        from bench_suite import Skip, Timed, benchmark

        @benchmark("crashes")
        def crashes(xp):
            return lambda: os.kill(os.getpid(), 11)

        @benchmark("hangs", timeout=2)
        def hangs(xp):
            return lambda: time.sleep(600)

        @benchmark("hangs later", timeout=2)
        def hangs_later(xp):
            calls = iter(range(12))
            return lambda: time.sleep(0.0005 if next(calls, None) is not None else 600)

        @benchmark("raises")
        def raises(xp):
            return lambda: 1 / 0

        @benchmark("wrong")
        def wrong(xp):
            return Timed(lambda: xp.ones(3).sum(), check=lambda total: total == 4)

        @benchmark("no call")
        def no_call(xp):
            pass

        @benchmark("lazy")
        def lazy(xp):
            return lambda: (n for n in range(9))

        @benchmark("skips")
        def skips(xp):
            print("a stray {print}")
            raise Skip("needs two cards")

        @benchmark("gpu", gpu_only=True)
        def gpu(xp):
            return xp.cuda.Device
        """
    repo.commit(
        {
            "lib.py": LIBRARY.format(100),
            "benchmarks/a.py": failures,
            "benchmarks/b.py": BENCHMARK,
            "benchmarks/c.py": "import bench_suite, no_such_module",
            "benchmarks/plot.py": "raise SystemExit('a script, not a benchmark file')",
        }
    )
    rows = bench("--alone", status=1)
    del rows[""]
    assert {name: (row["verdict"], row["reason"]) for name, row in rows.items()} == {
        "crashes": ("broken", "its process crashed: Segmentation fault"),
        "hangs": ("broken", "it hung: no answer in 2 s"),
        "hangs later": ("broken", "it hung: no answer in 2 s"),
        "raises": ("broken", "ZeroDivisionError: division by zero"),
        "wrong": ("broken", "WrongResult: its check failed"),
        "no call": ("broken", "TypeError: set-up must return the call to time, not NoneType"),
        "lazy": ("broken", "TypeError: the call returned a generator, and did none of its work"),
        "skips": ("skipped", "needs two cards"),
        "gpu": ("skipped", "needs a GPU"),
        "work": ("added", ""),
        "benchmarks/c.py": ("broken", "ModuleNotFoundError: No module named 'no_such_module'"),
    }
    assert rows["work"]["current"] > 100_000


def test_a_stall_on_every_tenth_call_counts(repo, bench):
    stalling = """
    import itertools
    calls, steady = itertools.count(), work

    def work():
        steady(1100 if next(calls) % 10 == 9 else 100)
    """
    repo.commit({"lib.py": LIBRARY.format(100), "benchmarks/b.py": BENCHMARK})
    repo.write({"lib.py": LIBRARY.format(100) + stalling})
    row = bench(status=1)["work"]
    assert row["verdict"] == "regressed"
    assert row["ratio"] > 1.3  # 2 on an idle machine; a busy one interrupts the long calls most


def test_a_hundredfold_slowdown_is_a_regression_and_no_timeout(repo, bench):
    repo.commit({"lib.py": LIBRARY.format(100), "benchmarks/b.py": BENCHMARK})
    repo.write({"lib.py": LIBRARY.format(10_000)})
    row = bench(status=1)["work"]
    assert row["verdict"] == "regressed"
    assert row["ratio"] > 70


def test_only_rows_that_use_threads_get_more_than_one_core(repo, bench, tmp_path):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    benchmark = f"""
        import os, threading, time
        from bench_suite import benchmark

        def spin():
            end = time.thread_time() + 0.002
            while time.thread_time() < end:
                pass

        @benchmark("{{way}}", way=["inline", "threaded"])
        def cores(xp, way):
            def call():
                thread = threading.Thread(target=spin)
                (thread.start(), thread.join()) if way == "threaded" else spin()
                open(f"{tmp_path}/{{way}}-{{len(os.sched_getaffinity(0))}}", "w").close()
            return call
        """
    repo.commit({"benchmarks/b.py": benchmark})
    bench("--alone", status=0, env={"OPENBLAS_NUM_THREADS": "1"})
    assert (tmp_path / "inline-1").exists()
    assert not (tmp_path / "threaded-1").exists()


def test_built_in_rows_say_that_they_did_not_measure_the_repository(repo, bench):
    repo.commit({"lib.py": ""})
    rows = bench("-k", "BROADCAST", status=0)
    assert rows.keys() == {"", "array/broadcast", "array/broadcast launch"}
    assert any("not this repository" in note for note in rows[""]["notes"])


def test_saved_files_compare(repo, bench, lockstep, tmp_path):
    repo.commit({"lib.py": LIBRARY.format(100), "benchmarks/b.py": BENCHMARK})
    bench("--alone", "--save", tmp_path / "old.json", status=0)
    repo.write({"lib.py": LIBRARY.format(300)})
    bench("--alone", "--save", tmp_path / "new.json", status=0)
    done = lockstep("compare", "old.json", "new.json", "--format", "json")
    (row,) = json.loads(done.stdout)["benchmarks"]
    assert (done.returncode, row["verdict"]) == (1, "regressed")


def test_list_needs_no_repository(lockstep):
    names = lockstep("bench", "--list", check=True).stdout.splitlines()
    assert len(names) == 88
    assert "array/copyto!/cpu_to_gpu" in names


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--base=--output=x"], "no commit, branch or tag is named '--output=x'"),
        (["-k", "nothing"], "found no benchmark whose name holds 'nothing'"),
        (["--backend", "cuda"], "needs an NVIDIA GPU"),
        (["--job", "other"], "no job that measures is named 'other'"),
        (["elsewhere"], "elsewhere is no file or folder"),
        (["--save", "missing/out.json"], "its folder does not exist"),
    ],
)
def test_bad_input_names_its_cause(repo, lockstep, arguments, cause):
    repo.commit({"lib.py": LIBRARY.format(1), "benchmarks/b.py": BENCHMARK})
    done = lockstep("bench", *arguments, cwd=repo.path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process(repo, user_env, ending):
    repo.commit({"lib.py": LIBRARY.format(100_000), "benchmarks/b.py": BENCHMARK})
    command = [*LOCKSTEP, "bench", "--backend", "cpu"]
    with subprocess.Popen(command, cwd=repo.path, env=user_env, stderr=subprocess.PIPE) as bench:

        def paused_workers():
            try:
                workers = psutil.Process(bench.pid).children(recursive=True)
                return [w.status() for w in workers].count(psutil.STATUS_STOPPED) > 3 and workers
            except psutil.NoSuchProcess:
                return None

        workers = until(paused_workers)
        bench.send_signal(ending)
        assert b"Traceback" not in bench.stderr.read()

    def ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(ended, workers)))
    assert repo.git("worktree", "list").count("\n") == 0
    if ending != signal.SIGKILL:
        assert not list(repo.path.parent.glob("cache/**/lib.py"))
