"""Verdicts on a set of benchmarks, however they were reached: paired, by history or from files."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from service.analysis.environment import Difference, Environment
from service.analysis.measurement import DEFAULT_THRESHOLD, Conditions, Profile

Z_95 = 1.96  # standard errors to either end of a normal 95% interval


class Verdict(StrEnum):
    """In the order that reports list them."""

    BROKEN = "broken"
    REGRESSED = "regressed"
    IMPROVED = "improved"
    INCONCLUSIVE = "inconclusive"
    ADDED = "added"
    REMOVED = "removed"
    SKIPPED = "skipped"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Row:
    name: str
    verdict: Verdict
    unit: str = "ns"
    current: float | None = None
    previous: float | None = None
    ratio: float | None = None  # current over previous; None when either is missing or zero
    low: float | None = None  # the ratio's 95% interval
    high: float | None = None
    edited: bool = False
    higher_is_better: bool = False
    threshold: float = DEFAULT_THRESHOLD
    reason: str = ""
    old_definition_value: float | None = None
    bytes_moved: int | None = None
    operations: int | None = None
    base_profile: Profile | None = None
    head_profile: Profile | None = None

    @property
    def moved(self) -> bool:
        """Whether a reader must see it: a change, a breakage, or a doubt past the threshold."""
        if self.verdict is Verdict.INCONCLUSIVE:
            if self.ratio is None:
                return None not in (self.current, self.previous) and self.current != self.previous
            return not 1 / (1 + self.threshold) <= self.ratio <= 1 + self.threshold
        return self.verdict in (Verdict.BROKEN, Verdict.REGRESSED, Verdict.IMPROVED)


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    environment: Environment = field(default_factory=Environment)  # the head's
    differences: list[Difference] = field(default_factory=list)
    conditions: Conditions = field(default_factory=Conditions)
    measures_project: bool = True  # False: it timed CuPy and the machine, so it never gates
    notes: list[str] = field(default_factory=list)  # plain sentences, shown under the headline

    @property
    def counts(self) -> dict[Verdict, int]:
        counted = Counter(row.verdict for row in self.rows)
        return {verdict: counted[verdict] for verdict in Verdict if counted[verdict]}

    @property
    def failed(self) -> bool:
        counts = self.counts
        return Verdict.BROKEN in counts or (self.measures_project and Verdict.REGRESSED in counts)
