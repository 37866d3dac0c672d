"""Test results, and which failures a change is to blame for."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

Outcome = Literal["passed", "failed", "skipped"]


@dataclass(slots=True)
class Case:
    """One test in one run. After retries, its last attempt."""

    name: str
    outcome: Outcome
    message: str = ""  # of its last failure, or why it was skipped
    flaky: bool = False  # its attempts in this run both passed and failed
    seconds: float | None = None
    gc_seconds: float | None = None
    allocated_bytes: int | None = None
    rss_bytes: int | None = None
    gpu_gc_seconds: float | None = None
    gpu_allocated_bytes: int | None = None


@dataclass(frozen=True)
class Findings:
    """One job's tests against the base's."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    newly_failing: list[Case] = field(default_factory=list)
    already_failing: list[Case] = field(default_factory=list)
    flaky: list[Case] = field(default_factory=list)
    fixed: int = 0
    compared: bool = False  # if not, nothing is known of the base, and every failure counts as new


def merge_attempt(earlier: Case, later: Case) -> Case:
    """One test that ran twice. A skip says nothing, so it never wipes out an outcome."""
    if later.outcome == "skipped":
        return earlier
    flipped = earlier.outcome not in ("skipped", later.outcome)
    message = later.message or (earlier.message if earlier.outcome != "skipped" else "")
    flaky = earlier.flaky or later.flaky or flipped
    return replace(later, name=earlier.name, message=message, flaky=flaky)


def counts(cases: Iterable[Case]) -> dict[str, int]:
    counted = Counter(case.outcome for case in cases)
    return {"passed": counted["passed"], "failed": counted["failed"], "skipped": counted["skipped"]}


def flaky_names(runs: Iterable[Iterable[Case]]) -> set[str]:
    """The tests that both passed and failed in these runs of one commit and environment."""
    seen: dict[Outcome, set[str]] = {"passed": set(), "failed": set(), "skipped": set()}
    retried = set()
    for run in runs:
        for case in run:
            seen[case.outcome].add(case.name)
            if case.flaky:
                retried.add(case.name)
    return retried | (seen["passed"] & seen["failed"])


def classify(
    head: Collection[Case], base: Iterable[Case] | None = None, flaky: Collection[str] = ()
) -> Findings:
    """`flaky` is `flaky_names` of every run of the head in this environment."""
    failed_before = {case.name for case in base or () if case.outcome == "failed"}
    new: list[Case] = []
    old: list[Case] = []
    unsteady, fixed = [], 0
    for case in head:
        if case.flaky or (case.name in flaky and case.outcome != "skipped"):
            unsteady.append(case)
        elif case.outcome == "failed":
            (old if case.name in failed_before else new).append(case)
        elif case.outcome == "passed" and case.name in failed_before:
            fixed += 1
    total = counts(head)
    return Findings(
        passed=total["passed"],
        failed=total["failed"],
        skipped=total["skipped"],
        newly_failing=new,
        already_failing=old,
        flaky=unsteady,
        fixed=fixed,
        compared=base is not None,
    )
