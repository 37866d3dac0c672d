"""github-action-benchmark's data.js: every run that the action has stored."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from service.analysis.environment import Environment
from service.analysis.results import Result, Run
from service.errors import LockstepError
from service.formats import results
from service.formats.results import google
from service.git.repository import COMMIT

ASSIGNMENT = re.compile(rb"(\xef\xbb\xbf)?\s*(window\.BENCHMARK_DATA\s*=)?")
DIRECTIONS = {"customBiggerIsBetter": True, "customSmallerIsBetter": False}
LATEST_DATE = 1e13  # ms


@dataclass(frozen=True)
class PastRun:
    commit: str
    time: float
    variant: str  # an `extra` that all of its benchmarks share, such as "Julia 1.11"
    run: Run


def read(
    data: bytes,
    source: str,
    suite: str | None = None,
    *,
    unit: str | None = None,
    higher_is_better: bool | None = None,
) -> list[PastRun]:
    """In the file's order."""
    document = results.parse(ASSIGNMENT.sub(b"", data, 1).rstrip().removesuffix(b";"), source)
    suites = document.get("entries") if isinstance(document, dict) else None
    if not isinstance(suites, dict):
        raise LockstepError(f"{source} is not github-action-benchmark's data.js: it has no entries")
    if suite not in suites and (suite is not None or len(suites) > 1):
        raise LockstepError(f"pass --suite with one of {source}'s: {', '.join(map(repr, suites))}")
    entries: Any = suites[suite] if suite is not None else next(iter(suites.values()), [])
    runs = []
    for number, entry in enumerate(entries if isinstance(entries, list) else [], start=1):
        try:
            if entry["benches"]:
                runs.append(_past_run(entry, unit, higher_is_better))
        except (LockstepError, *results.MALFORMED) as error:
            raise LockstepError(f"{source}, entry {number}: {results.fault(error)}") from None
    if not runs:
        raise LockstepError(f"{source} holds no measurements")
    return runs


def alternating(runs: Sequence[PastRun]) -> set[str]:
    """The variants that come back after another has run. One that only follows is an upgrade."""
    stretches = Counter(variant for variant, _ in itertools.groupby(run.variant for run in runs))
    return {variant for variant, count in stretches.items() if count > 1}


def _past_run(entry: Any, unit: str | None, higher_is_better: bool | None) -> PastRun:
    commit, tool, benches = entry["commit"]["id"].lower(), entry.get("tool"), entry["benches"]
    if not COMMIT.fullmatch(commit):
        raise LockstepError(f"{commit!r:.80} is not a commit's SHA")
    if not 0 <= entry["date"] < LATEST_DATE:
        raise LockstepError(f"{entry['date']} is not a date")
    extra, *others = {str(bench.get("extra") or "").strip() for bench in benches}
    variant = extra if not others and extra.isprintable() and len(extra) <= 100 else ""
    if tool == "googlecpp":
        rows = [
            {"name": b["name"], "real_time": b["value"], "time_unit": b["unit"].partition("/")[0]}
            for b in benches
            if "value" in b
        ]
        found = google.read({"benchmarks": rows}).results
    else:
        found = [_result(bench, tool) for bench in benches]
    run = results.settled(
        Run(found, Environment(interpreter=variant)),
        unit=unit,
        higher_is_better=DIRECTIONS.get(tool, higher_is_better),
    )
    return PastRun(commit, entry["date"] / 1000, variant, run)


def _result(bench: Any, tool: str) -> Result:
    if tool == "pytest":  # the action keeps calls a second, where the tool's own file has times
        return Result(bench["name"], 1 / float(bench["value"]), "s")
    return Result(bench["name"], bench["value"], bench.get("unit") or "")
