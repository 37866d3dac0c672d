"""Times `lockstep inspect` on pytest's JUnit XML beside junitparser, as whole commands.

    python -m perf.junit [--tests 1000 100000 1000000] [--runs 3]

Both print every test's name, outcome, message and time as JSON, and their counts must agree.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from perf.coverage import PROGRAMS, Cost, timed

PEER = """
import sys, orjson, junitparser

def record(case):
    result = case.result
    skipped = result and isinstance(result[0], junitparser.Skipped)
    return {
        "name": f"{case.classname}::{case.name}",
        "outcome": "skipped" if skipped else "failed" if result else "passed",
        "message": result[0].message if result else "",
        "seconds": case.time,
    }

tests = [record(case) for suite in junitparser.JUnitXml.fromfile(sys.argv[1]) for case in suite]
print(orjson.dumps({"tests": tests}, option=orjson.OPT_INDENT_2).decode())
"""
FAILURE = '<failure message="assert 0">' + "    source line\n" * 40 + "E   assert 0</failure>"
SKIP = '<skipped message="needs two GPUs"/>'


def report(tests: int) -> Iterator[str]:
    """One test in a hundred fails, and one in twenty is skipped."""
    yield '<testsuites><testsuite name="pytest">'
    for n in range(tests):
        inner = FAILURE if n % 100 == 1 else SKIP if n % 20 == 0 else ""
        names = f'classname="tests.test_part{n // 500}.TestScan" name="test_sum[float32-{n}]"'
        yield f'<testcase {names} time="0.{n % 1000:03}">{inner}</testcase>'
    yield "</testsuite></testsuites>"


def race(path: Path, runs: int) -> list[Cost]:
    commands = [str(PROGRAMS / "lockstep"), "inspect"], [sys.executable, "-c", PEER]
    rounds = [[timed([*each, path.name], path.parent) for each in commands] for _ in range(runs)]
    ours, theirs = (
        Counter(test["outcome"] for test in json.loads(output)["tests"]) for _, output in rounds[0]
    )
    if ours != theirs:
        raise SystemExit(f"the tools disagree: {ours} against {theirs}")
    return [
        Cost(*map(statistics.median, zip(*(cost for cost, _ in tool), strict=True)))
        for tool in zip(*rounds, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print("| Tests | Lockstep | junitparser | Times as fast |\n|--:|--:|--:|--:|")
    for tests in arguments.tests:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "junit.xml")
            with path.open("w") as file:
                file.writelines(report(tests))
            ours, theirs = race(path, arguments.runs)
        print(
            f"| {tests:,} | {ours.cpu:.2f} s | {theirs.cpu:.2f} s | {theirs.cpu / ours.cpu:.1f} |"
        )


if __name__ == "__main__":
    main()
