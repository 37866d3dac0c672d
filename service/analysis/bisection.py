"""The search for the first slow commit. Every probe is a paired run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from service.analysis.comparison import Row, Verdict
from service.words import short

Pair = tuple[str, str]  # base, head


@dataclass(frozen=True)
class Probe:
    """What one paired run said of the benchmark. No row means that it could not be measured."""

    base: str
    head: str
    row: Row | None = None
    problem: str = ""


@dataclass(frozen=True)
class Finding:
    # One commit, or several where those between do not build. None where nothing is slower.
    suspects: list[str] = field(default_factory=list)
    last_good: str = ""
    row: Row | None = None  # the last suspect against the last good commit
    problem: str = ""  # why there is no suspect, or why the last pair did not confirm it

    @property
    def culprit(self) -> str | None:
        return self.suspects[0] if len(self.suspects) == 1 and not self.problem else None


def to_follow(rows: Sequence[Row]) -> str:
    """The benchmark that regressed most surely, or failing that, the one that came nearest."""
    ranked = max(
        rows,
        key=lambda row: (row.verdict is Verdict.REGRESSED, _surest_slowdown(row)),
        default=None,
    )
    return ranked.name if ranked else ""


def advance(commits: Sequence[str], probes: Sequence[Probe]) -> Pair | Finding:
    """The next pair to measure, or the answer. `commits` runs from the good one to the bad one."""
    seen = {(probe.base, probe.head): probe for probe in probes}
    whole = seen.get((commits[0], commits[-1]))
    if whole is None:
        return commits[0], commits[-1]
    if whole.row is None or whole.row.verdict is not Verdict.REGRESSED:
        return Finding(row=whole.row, problem=whole.problem or _not_slower(whole))

    good, bad = 0, len(commits) - 1
    while (middle := _middle(commits, good, bad, seen)) is not None:
        probe = seen.get((commits[0], commits[middle]))
        if probe is None:
            return commits[0], commits[middle]
        assert probe.row
        if probe.row.verdict is Verdict.REGRESSED or _loss(probe.row) > _loss(whole.row) / 2:
            bad = middle
        else:
            good = middle

    last = seen.get((commits[good], commits[bad]))
    if last is None:
        return commits[good], commits[bad]
    problem = ""
    if last.row is None or last.row.verdict is not Verdict.REGRESSED:
        problem = last.problem or f"{_not_slower(last)}, so the slowdown may be spread out"
    return Finding(list(commits[good + 1 : bad + 1]), commits[good], last.row, problem)


def probe_of(pair: Pair, name: str, row: Row | None) -> Probe:
    if row is None or row.current is None or row.previous is None or _is_unpaired(row):
        state = f"is {row.verdict}" if row else "does not exist"
        return Probe(*pair, problem=f"{name} {state} at {short(pair[1])}")
    return Probe(*pair, row)


def _is_unpaired(row: Row) -> bool:
    return row.verdict in (Verdict.ADDED, Verdict.REMOVED, Verdict.BROKEN, Verdict.SKIPPED)


def _middle(commits: Sequence[str], good: int, bad: int, seen: Mapping[Pair, Probe]) -> int | None:
    """Steps over commits that could not be measured, twice as far each time."""

    def usable(index: int) -> bool:
        probe = seen.get((commits[0], commits[index]))
        return probe is None or probe.row is not None

    middle = (good + bad) // 2
    leaps = [sign * 2**power for power in range((bad - good).bit_length()) for sign in (1, -1)]
    order = [middle, *(middle + leap for leap in leaps), *range(good + 1, bad)]
    return next((index for index in order if good < index < bad and usable(index)), None)


def _loss(row: Row) -> float:
    if row.ratio is None:  # from or to zero
        return math.inf if row.verdict is Verdict.REGRESSED else 0
    return -math.log(row.ratio) if row.higher_is_better else math.log(row.ratio)


def _surest_slowdown(row: Row) -> float:
    return _loss(row) - (math.log(row.high / row.low) / 2 if row.low and row.high else 0)


def _not_slower(probe: Probe) -> str:
    assert probe.row
    ratio = f", ratio {probe.row.ratio:.3f}" if probe.row.ratio else ""
    return f"{short(probe.head)} against {short(probe.base)} is {probe.row.verdict}{ratio}"
