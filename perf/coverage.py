"""Times `lockstep coverage` beside diff-cover, as whole commands on the same files.

    python -m perf.coverage [--lines 20000 500000 5000000] [--runs 5]

Each size is a git repository of 250-line files, with a branch that rewrites 500 lines. Both tools
get one report, ask git for the diff, and print the patch's coverage, which must agree.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FILE_LINES = 250
EDITED_FILES, EDITED_LINES = 25, 20
BRANCH_EVERY = 8
PROGRAMS = Path(sys.executable).parent


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def files(lines: int) -> Iterator[tuple[str, list[int]]]:
    """Each file's path, and the hits of each of its lines."""
    chance = random.Random(lines)
    for index in range(lines // FILE_LINES):
        hits = [chance.randint(1, 99) * (chance.random() < 0.85) for _ in range(FILE_LINES)]
        yield f"src/part{index // 50}/module{index}.py", hits


def lcov(lines: int, branches: bool) -> Iterator[str]:
    for path, hits in files(lines):
        yield f"SF:{path}\n"
        yield from (f"DA:{number},{count}\n" for number, count in enumerate(hits, 1))
        for number in range(1, FILE_LINES, BRANCH_EVERY) if branches else ():
            yield f"BRDA:{number},0,0,{hits[number - 1]}\nBRDA:{number},0,1,0\n"
        yield f"LF:{len(hits)}\nLH:{sum(map(bool, hits))}\nend_of_record\n"


def cobertura(lines: int, branches: bool) -> Iterator[str]:
    yield '<?xml version="1.0" ?>\n<coverage>\n<sources><source>.</source></sources>\n'
    yield "<packages><package><classes>\n"
    for path, hits in files(lines):
        yield f'\t\t\t\t<class filename="{path}">\n\t\t\t\t\t<methods/>\n\t\t\t\t\t<lines>\n'
        for number, count in enumerate(hits, 1):
            fork = ""
            if branches and count and number % BRANCH_EVERY == 1:
                fork = f' branch="true" condition-coverage="50% (1/2)" missing-branches="{number}"'
            yield f'\t\t\t\t\t\t<line number="{number}" hits="{min(count, 1)}"{fork}/>\n'
        yield "\t\t\t\t\t</lines>\n\t\t\t\t</class>\n"
    yield "</classes></package></packages>\n</coverage>\n"


def make_repository(folder: Path, lines: int) -> None:
    def git(*arguments: str) -> None:
        settings = ["user.name=perf", "user.email=perf@lockstep.invalid", "gc.auto=0"]
        options = [word for setting in settings for word in ("-c", setting)]
        subprocess.run(["git", *options, *arguments], cwd=folder, check=True, capture_output=True)

    def write(path: str, edited: range) -> None:
        text = (f"value_{n} = {path!r} * {1 + (n in edited)}\n" for n in range(FILE_LINES))
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text("".join(text))

    paths = [path for path, _ in files(lines)]
    for path in paths:
        write(path, range(0))
    git("init", "--initial-branch=main")
    git("add", "--all")
    git("commit", "--message=Base")
    git("switch", "--create", "change")
    for path in random.Random(0).sample(paths, EDITED_FILES):
        write(path, range(100, 100 + EDITED_LINES))
    git("commit", "--all", "--message=Head")


def timed(command: list[str], folder: Path) -> tuple[Cost, str]:
    """CPU time includes the git processes that the command waits for."""
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu, usage.ru_maxrss / 1024), output


def race(folder: Path, report: Path, runs: int) -> tuple[Cost, Cost]:
    ours = [str(PROGRAMS / "lockstep"), "coverage", str(report), "--base", "main"]
    theirs = [str(PROGRAMS / "diff-cover"), str(report), "--compare-branch", "main"]
    patch = json.loads(timed([*ours, "--format", "json"], folder)[1])["patch"]
    counts = re.findall(r"(?:Total|Missing): +(\d+)", timed(theirs, folder)[1])
    if [patch["lines"], patch["misses"]] != list(map(int, counts)):
        raise SystemExit(f"the tools disagree: {patch} against {counts}")
    costs = [[timed(command, folder)[0] for command in (ours, theirs)] for _ in range(runs)]
    first, second = (
        Cost(*map(statistics.median, zip(*tool, strict=True))) for tool in zip(*costs, strict=True)
    )
    return first, second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, nargs="+", default=[20_000, 500_000, 5_000_000])
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # both run from bytecode, as once installed
    print("| Lines | Report | Lockstep | diff-cover | Times as fast | By CPU time |")
    print("|--:|---|--:|--:|--:|--:|")
    for lines in arguments.lines:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["PYTHONPYCACHEPREFIX"] = f"{scratch}/bytecode"
            folder = Path(scratch, "repository")
            make_repository(folder, lines)
            for name, writer, suffix in ("LCOV", lcov, "info"), ("Cobertura", cobertura, "xml"):
                for branches in False, True:
                    report = Path(scratch, f"coverage.{suffix}")
                    with report.open("w") as file:
                        file.writelines(writer(lines, branches))
                    ours, theirs = race(folder, report, arguments.runs)
                    cells = [
                        f"{lines:,}",
                        name + " with branches" * branches,
                        *(f"{cost.wall:.2f} s, {cost.megabytes:.0f} MB" for cost in (ours, theirs)),
                        f"{theirs.wall / ours.wall:.1f}",
                        f"{theirs.cpu / ours.cpu:.1f}",
                    ]
                    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
