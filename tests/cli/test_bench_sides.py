"""Each side runs its own code, under the head's benchmarks."""

import pytest

from tests.support.bench import BENCHMARK, LIBRARY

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
