"""One run of a benchmark suite on one commit, as a result file holds it."""

import statistics
from dataclasses import dataclass, field, replace
from typing import Literal

from service.analysis import units
from service.analysis.environment import Environment
from service.analysis.measurement import Measurement


@dataclass(frozen=True)
class Result:
    name: str
    value: float | None = None  # the median, where the file has one or has samples
    unit: str = units.TIME  # empty where the file does not say
    higher_is_better: bool | None = None  # None where the file does not say
    samples: list[float] = field(default_factory=list)
    outcome: Literal["measured", "broken", "skipped"] = "measured"
    reason: str = ""  # why it is broken or skipped
    definition: str = ""  # a digest of its code, where the tool keeps one
    threshold: float | None = None  # its own, which outranks the job's
    extras: dict[str, float] = field(default_factory=dict)  # figures that get no verdict

    def converted(self, unit: str) -> "Result | None":
        """None if `unit` measures something else."""
        factor = units.factor(self.unit, unit)
        if factor is None:
            return None
        if factor == 1:
            return self if unit == self.unit else replace(self, unit=unit)
        return replace(
            self,
            unit=unit,
            value=None if self.value is None else self.value * factor,
            samples=[sample * factor for sample in self.samples],
        )


@dataclass(frozen=True)
class Run:
    results: list[Result]
    environment: Environment = field(default_factory=Environment)
    format: str = ""
    notes: list[str] = field(default_factory=list)  # what the file leaves open, and the setting


def side_of(measurement: Measurement, side: Literal["base", "head"] = "head") -> Run:
    """One commit's half of a measurement. Its samples are the processes' values."""
    results = []
    for row in measurement.benchmarks:
        values = [value for generation in row.generations for value in getattr(generation, side)]
        result = Result(
            row.name,
            unit=row.unit,
            higher_is_better=row.higher_is_better,
            definition=row.definition,
            threshold=row.threshold,
        )
        if row.outcome == "broken" or row.outcome == "skipped":
            results.append(replace(result, outcome=row.outcome, reason=row.reason))
        elif values:
            results.append(replace(result, value=statistics.median(values), samples=values))
    return Run(results, getattr(measurement, side) or Environment(), "Lockstep")
