"""`lockstep bench`, from a user's repository to its verdicts."""

import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.programs import LOCKSTEP, ROOT, need
from tests.support.service import until

# Spinning on the clock takes the same time however loaded the machine is.
LIBRARY = """
    import time

    def work(microseconds={}):
        end = time.perf_counter() + microseconds / 1e6
        while time.perf_counter() < end:
            pass
    """
BENCHMARK = """
    import lib
    from bench_suite import benchmark

    @benchmark("work", threshold="10%")
    def work(xp):
        return lib.work
    """


@pytest.fixture
def bench(lockstep, repo):
    def run(*arguments, status, **options):
        done = lockstep(
            "bench", "--backend", "cpu", "--format", "json", *arguments, cwd=repo.path, **options
        )
        assert done.returncode == status, done.stderr + done.stdout[:3000]
        report = json.loads(done.stdout)
        return {row["name"]: row for row in report["benchmarks"]} | {"": report}

    return run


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


FINDER = """
import sys, importlib.util
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "lib":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.insert(0, Finder)
"""


@pytest.mark.parametrize("way", ["path file", "finder", "benchmark's own sys.path"])
def test_each_side_imports_its_own_copy_despite_an_editable_install(repo, bench, tmp_path, way):
    folder, site = repo.path / "python", tmp_path / "site"
    prelude = """
    import pathlib, sys
    sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "python"))"""
    site.mkdir()
    (site / "sitecustomize.py").write_text(
        {
            "path file": f"import sys; sys.path.append({str(folder)!r})",
            "finder": FINDER.format(str(folder / "lib/__init__.py")),
        }.get(way, "")
    )
    benchmark = prelude * ("sys.path" in way) + BENCHMARK
    repo.commit({"python/lib/__init__.py": LIBRARY.format(200), "benchmarks/b.py": benchmark})
    repo.write({"python/lib/__init__.py": LIBRARY.format(100)})
    assert bench(status=0, env={"PYTHONPATH": str(site)})["work"]["verdict"] == "improved"


def test_reading_the_other_sides_file_is_never_unchanged(repo, bench):
    benchmark = """
        import pathlib, time
        from bench_suite import benchmark

        @benchmark("from {place}", place={"file": pathlib.Path(__file__).parents[1], "cwd": "."})
        def kernel(xp, place):
            seconds = float(pathlib.Path(place, "kernel.txt").read_text())
            return lambda: time.sleep(seconds)
        """
    repo.commit({"kernel.txt": "0.001", "benchmarks/b.py": benchmark})
    repo.write({"kernel.txt": "0.003"})
    rows = bench(status=1)
    assert rows["from cwd"]["verdict"] == "regressed"
    assert rows["from file"]["verdict"] == "broken"
    assert "another copy's file" in rows["from file"]["reason"]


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


def test_edited_added_and_removed_benchmarks(repo, bench):
    def file(loops, comment, name, new=""):
        return f"""
        import lib
        from bench_suite import benchmark
        LOOPS = {loops}

        @benchmark("loops", threshold="10%")
        def loops(xp):
            return lambda: [lib.work() for _ in range(LOOPS)]

        @benchmark("commented", threshold="10%")
        def commented(xp):
            {comment}
            return lib.work

        @benchmark("{name}", threshold="10%")
        def renamed(xp):
            return lib.{new or "work"}
        """

    repo.commit({"lib.py": LIBRARY.format(100), "benchmarks/b.py": file(1, "", "old")})
    repo.write(
        {
            "lib.py": LIBRARY.format(100) + "\n    newer = work",
            "benchmarks/b.py": file(3, "'''Words.'''  # and more", "new", "newer"),
        }
    )
    rows = bench(status=0)
    assert {name: (row["verdict"], row["edited"]) for name, row in rows.items() if name} == {
        "loops": ("unchanged", True),
        "commented": ("unchanged", False),
        "new": ("added", False),
        "old": ("removed", False),
    }
    assert rows["loops"]["old_definition_value"] < rows["loops"]["current"]


def test_neither_a_new_import_nor_a_looser_threshold_hides_a_slowdown(repo, bench):
    repo.commit({"lib.py": LIBRARY.format(100), "benchmarks/b.py": BENCHMARK})
    loosened = BENCHMARK.replace("10%", "500%").replace("import lib", "import lib, newer")
    repo.write({"lib.py": LIBRARY.format(200), "newer.py": "", "benchmarks/b.py": loosened})
    row = bench(status=1)["work"]
    assert (row["verdict"], row["threshold"]) == ("regressed", 0.1)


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
    assert (row["verdict"], row["ratio"]) == ("regressed", pytest.approx(2, rel=0.35))


def test_a_stall_on_every_second_call_of_a_slow_row_counts(repo, bench):
    stalling = """
    import itertools
    calls, steady = itertools.count(), work

    def work():
        steady(2000 if next(calls) % 2 == 0 else 12_000)
    """
    repo.commit({"lib.py": LIBRARY.format(2000), "benchmarks/b.py": BENCHMARK})
    repo.write({"lib.py": LIBRARY.format(2000) + stalling})
    assert bench(status=1)["work"]["verdict"] == "regressed"


@pytest.mark.parametrize("path", ["lib", "."])
def test_benchmarks_may_lie_within_the_package(repo, bench, path):
    repo.commit({"lib/__init__.py": LIBRARY.format(100), "lib/bench_work.py": BENCHMARK})
    repo.write({"lib/__init__.py": LIBRARY.format(300)})
    assert bench(path, status=1)["work"]["verdict"] == "regressed"


def test_an_axis_may_take_its_value_from_the_project(repo, bench):
    benchmark = BENCHMARK.replace('"10%"', '"10%", time={"usual": lib.USUAL}')
    benchmark = benchmark.replace("(xp)", "(xp, time)").replace(
        "lib.work", "lambda: lib.work(time)"
    )
    repo.commit({"lib.py": LIBRARY.format(0) + "\n    USUAL = 100", "benchmarks/b.py": benchmark})
    repo.write({"lib.py": LIBRARY.format(0) + "\n    USUAL = 300"})
    assert bench(status=1)["work"]["verdict"] == "regressed"


def test_children_and_other_worktrees_get_their_own_side(repo, lockstep, tmp_path):
    benchmark = """
        import subprocess, sys
        from bench_suite import benchmark

        @benchmark("import", threshold="10%")
        def child(xp):
            return lambda: subprocess.run([sys.executable, "-c", "import lib"], check=True)
        """
    repo.commit({"python/lib.py": "", "benchmarks/b.py": benchmark})
    repo.git("worktree", "add", "-b", "topic", tmp_path / "topic")
    (tmp_path / "topic/python/lib.py").write_text("import time; time.sleep(0.2)")
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.path.append('{repo.path}/python')")
    editable = {"PYTHONPATH": str(tmp_path)}
    done = lockstep("bench", "--backend", "cpu", cwd=tmp_path / "topic", env=editable)
    assert (done.returncode, "regressed: import" in done.stdout) == (1, True)


def test_each_file_imports_its_own_neighbour(repo, lockstep):
    file = "import util\nfrom bench_suite import benchmark\nbenchmark(util.NAME)(lambda xp: tuple)"
    for name in "xy":
        repo.write(
            {f"benchmarks/{name}/b.py": file, f"benchmarks/{name}/util.py": f"NAME = '{name}'"}
        )
    assert lockstep("bench", "--list", cwd=repo.path).stdout == "x\ny\n"


def test_a_hundredfold_slowdown_is_a_regression_and_no_timeout(repo, bench):
    repo.commit({"lib.py": LIBRARY.format(100), "benchmarks/b.py": BENCHMARK})
    repo.write({"lib.py": LIBRARY.format(10_000)})
    row = bench(status=1)["work"]
    assert (row["verdict"], row["ratio"]) == ("regressed", pytest.approx(100, rel=0.3))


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


def test_a_julia_worker_catches_five_percent(repo, bench):
    need("julia")
    shutil.copytree(ROOT / "examples/julia-worker", repo.path, dirs_exist_ok=True)
    repo.commit()
    source = repo.path / "src/Orbits.jl"
    source.write_text(source.read_text().replace("20_000", "21_000"))
    rows = bench(status=1)
    assert rows["orbits/settle"]["verdict"] == "regressed"
    assert rows["orbits/settle"]["ratio"] == pytest.approx(1.05, abs=0.02)
    assert rows["orbits/collatz"]["verdict"] != "regressed"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("raise SystemExit(3)", "would not start: its process exited with status 3"),
        ("os.write(fd, b'hello\\n')", "broke the protocol"),
        ("os.write(fd, b'{}\\n{\"benchmarks\": [{}]}\\n')", "benchmarks.0.name: Field required"),
    ],
)
def test_a_faulty_worker_is_named(repo, lockstep, script, cause):
    repo.commit(
        {
            "w.py": f"import os, time\nfd = int(os.environ['LOCKSTEP_REPLY_FD'])\n{script}\n"
            "time.sleep(60)",
            "lockstep.toml": f"[jobs.bench]\nworker = '{sys.executable} w.py'",
        }
    )
    done = lockstep("bench", "--alone", "--backend", "cpu", cwd=repo.path)
    assert done.returncode == 2
    assert cause in done.stderr


def test_doctor_says_what_the_machine_can_see(lockstep):
    done = lockstep("doctor", "--backend", "cpu", "-k", "array/copy", check=True)
    assert "CPU back end" in done.stdout
    assert "It can see     a change of" in done.stdout
