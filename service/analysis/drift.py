"""Why an unchanged commit turned red: the search for the guilty package, as pure steps.

Every trial pins each package that moved, some to their green version and the rest to their red
one, so that a release made during the search cannot enter it.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from service.analysis.environment import Difference, Environment, differences

MAX_TRIALS = 24
LATEST = "latest"  # stands for a version that set-up never came to install

TrialOutcome = Literal["passed", "failed", "uninstallable"]
Cause = Literal[
    "packages",  # pinning `guilty` back makes it pass
    "suspected",  # they moved, but no re-run can prove it
    "elsewhere",  # no package is to blame
    "flaky",  # it passes with the very versions that failed
    "unknown",  # set-up fails, so nothing shows what moved, and no pins help
]


@dataclass(frozen=True)
class Trial:
    pins: dict[str, str]
    outcome: TrialOutcome


@dataclass(frozen=True)
class Finding:
    cause: Cause
    moved: list[Difference]  # everything that differs, the machine's facts first
    guilty: list[Difference] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)  # the fix
    minimal: bool = True  # False: the trials ran out, so fewer pins might do


@dataclass(frozen=True)
class NextTrial:
    """Run the job again with these versions, and add the outcome to the trials."""

    pins: dict[str, str]


class _Untried(Exception):
    def __init__(self, pins: dict[str, str]) -> None:
        self.pins = pins


def step(
    green: Environment, red: Environment | None, trials: Sequence[Trial], can_pin: bool = True
) -> NextTrial | Finding:
    """Replays the search over the outcomes so far, so its caller keeps no other state.

    `can_pin` is false where the packages are not Python's. `red` is None where set-up failed.
    """
    if red is None:
        return _step_blind(green, trials) if can_pin and green.packages else Finding("unknown", [])
    moved = differences(green, red)
    packages = differences(Environment(packages=green.packages), Environment(packages=red.packages))
    if not packages:
        return Finding("elsewhere", moved)
    # A constraint can neither add nor remove a package: those follow the ones that require them.
    names = [each.name for each in packages if each.previous and each.current]
    if not can_pin or not names:
        return Finding("suspected", moved, packages)
    search = _Search(green.packages, red.packages, names, trials)
    try:
        everything = search.outcome(names)
        if everything == "uninstallable":
            return Finding("suspected", moved, packages)
        if everything == "failed":
            others = [each for each in packages if each.name not in names]
            return Finding("suspected" if others else "elsewhere", moved, others)
        if search.outcome([]) == "passed":
            return Finding("flaky", moved)
        needed, minimal = search.fewest()
    except _Untried as untried:
        return NextTrial(untried.pins)
    guilty = [each for each in packages if each.name in needed]
    return Finding("packages", moved, guilty, {n: green.packages[n] for n in needed}, minimal)


def _step_blind(green: Environment, trials: Sequence[Trial]) -> NextTrial | Finding:
    """Any package may have moved, so all are pinned, and those released are left to resolve."""
    search = _Search(green.packages, {}, sorted(green.packages), trials)
    try:
        if search.outcome(search.names) != "passed":
            return Finding("unknown", [])
        if search.outcome([]) == "passed":
            return Finding("flaky", [])
        needed, minimal = search.fewest()
    except _Untried as untried:
        return NextTrial(untried.pins)
    pins = {name: green.packages[name] for name in needed}
    guilty = [Difference(name, version, LATEST) for name, version in pins.items()]
    return Finding("packages", guilty, guilty, pins, minimal)


@dataclass(frozen=True)
class _Search:
    green: Mapping[str, str]
    red: Mapping[str, str]
    names: list[str]
    trials: Sequence[Trial]

    def outcome(self, held_back: list[str]) -> TrialOutcome:
        pins = {name: self.red[name] for name in self.names if name in self.red}
        pins |= {name: self.green[name] for name in held_back}
        for trial in self.trials:
            if trial.pins == pins:
                return trial.outcome
        raise _Untried(pins)

    def fewest(self) -> tuple[list[str], bool]:
        """Delta debugging: release ever smaller groups, keeping each release that still passes.

        A mix that will not install proves nothing, so its packages stay held back together.
        """
        held, groups = self.names, 2
        try:
            while len(held) > 1:
                fewer = next((c for c in _without(held, groups) if self.outcome(c) == "passed"), [])
                if fewer:
                    held, groups = fewer, max(groups - 1, 2)
                elif groups < len(held):
                    groups = min(2 * groups, len(held))
                else:
                    break
        except _Untried:
            if len(self.trials) < MAX_TRIALS:
                raise
            return held, False
        return held, True


def _without(names: list[str], groups: int) -> Iterator[list[str]]:
    """`names` less each of its `groups` even slices in turn."""
    edges = [len(names) * n // groups for n in range(groups + 1)]
    return (names[:start] + names[end:] for start, end in itertools.pairwise(edges))
