"""Times `lockstep bench` on a compiled project, as its cache fills: python perf/built_sides.py"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCES = 16
SOURCE = """
#include <algorithm>
#include <map>
#include <string>
#include <vector>
extern "C" int part{number}(int n) {{
    std::map<std::string, std::vector<int>> table;
    for (int i = 0; i < n; i++) table[std::to_string(i % 7)].push_back(i * {edit});
    for (auto &row : table) std::sort(row.second.begin(), row.second.end());
    return table.size();
}}
"""
SETUP = "for file in *.cpp; do c++ -O2 -fPIC -c $file; done; c++ -shared *.o -o parts.so"
FILES = {
    "lockstep.toml": f"setup = {SETUP!r}",
    "benchmarks/parts.py": """
import ctypes
from bench_suite import benchmark

@benchmark("part")
def part(xp):
    library = ctypes.CDLL("./parts.so")
    return lambda: library.part1(100)
""",
    **{f"part{n}.cpp": SOURCE.format(number=n, edit=1) for n in range(SOURCES)},
}


def processor_seconds() -> float:
    """Of every process that has ended. Unlike the clock's, these do not grow with others' load."""
    used = os.times()
    return used.children_user + used.children_system


def bench(project: Path, cache: Path, **variables: str) -> float:
    command = [sys.executable, "-m", "service", "bench", "--base", "HEAD", "--backend", "cpu"]
    env = os.environ | {"LOCKSTEP_CACHE_DIR": str(cache), **variables}
    before = processor_seconds()
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    if done.returncode > 1 or "broken" in done.stdout:
        sys.exit(done.stdout + done.stderr)
    return processor_seconds() - before


def main(folder: Path) -> None:
    project = folder / "project"
    (project / "benchmarks").mkdir(parents=True)
    for name, text in FILES.items():
        (project / name).write_text(text)
    identity = ["-c", "user.name=Lockstep", "-c", "user.email=perf@lockstep.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *identity, *words], cwd=project, check=True)

    (project / "part0.cpp").write_text(SOURCE.format(number=0, edit=2))
    times = {"Both sides built in full": bench(project, folder / "unused", CCACHE_DISABLE="1")}
    times["First run"] = bench(project, folder / "cache")
    (project / "part0.cpp").write_text(SOURCE.format(number=0, edit=3))
    times["After editing one file"] = bench(project, folder / "cache")
    times["With nothing changed"] = bench(project, folder / "cache")
    for name, seconds in times.items():
        print(f"{name:26} {seconds:5.1f} s  {seconds / times['Both sides built in full']:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
