"""Verdicts between two runs that were not paired, and so differ by whatever the machine did.

Samples show only the noise within a process. What shows the rest is how far the suite's other
rows moved, and a small suite cannot show even that: so no small difference is ever a verdict.
"""

import math
import statistics
from dataclasses import replace

from service.analysis import matching
from service.analysis.comparison import Z_95, Comparison, Row, Verdict
from service.analysis.environment import MACHINE, Difference, Environment, differences
from service.analysis.measurement import DEFAULT_THRESHOLD
from service.analysis.results import Result, Run

LEAST_NOISE = 0.06  # assumed of any ratio, since real runs have spikes that no sample shows
FALSE_ALARM_RATE = 0.01  # over the suite, were the noise normal
MAD_TO_SIGMA = 1.4826
MEDIAN_TO_MEAN_ERROR = 1.2533


def compare(previous: Run, current: Run, threshold: float = DEFAULT_THRESHOLD) -> Comparison:
    matched = matching.match(previous.results, current.results, threshold)
    differing = known_differences(previous.environment, current.environment)
    notes = list(dict.fromkeys(previous.notes + current.notes))
    if note := not_comparable(differing):
        notes.insert(0, note)
        return Comparison([row for row, *_ in matched], current.environment, differing, notes=notes)

    sizes = [abs(math.log(row.ratio)) for row, *_ in matched if row.ratio]
    z = statistics.NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / (2 * max(len(sizes), 1)))
    small = [size for size in sizes if size <= Z_95 * LEAST_NOISE]
    scatter = MAD_TO_SIGMA * statistics.median(small) if small else 0
    rows = [
        _judge(row, old, new, scatter, z) if old and new and matching.undecided(row) else row
        for row, old, new in matched
    ]
    if any(matching.undecided(row) for row in rows):
        bar = math.expm1(z * max(scatter, LEAST_NOISE))
        notes.append(
            f"The runs were not paired, so a change under {bar:.0%} cannot be told from the "
            "machine's drift. `lockstep bench` pairs them."
        )
    return Comparison(rows, current.environment, differing, notes=notes)


def known_differences(previous: Environment, current: Environment) -> list[Difference]:
    """What one file leaves unsaid is not a difference."""
    both_list_packages = bool(previous.packages and current.packages)
    return [
        each
        for each in differences(previous, current)
        if (each.previous and each.current)
        or (both_list_packages and each.name in previous.packages | current.packages)
    ]


def not_comparable(differing: list[Difference]) -> str:
    """Why the times may not be judged against each other. Empty if they may."""
    machine = [each for each in differing if each.name in MACHINE]
    named = "; ".join(f"{each.name} {each.previous} and {each.current}" for each in machine)
    return named and f"The runs are from different machines ({named}): not comparable."


def _judge(row: Row, old: Result, new: Result, scatter: float, z: float) -> Row:
    directed = new.higher_is_better is not None
    if row.current == row.previous:
        return replace(row, verdict=Verdict.UNCHANGED)
    if row.ratio is None:
        return matching.changed(row, directed)
    size, limit = abs(math.log(row.ratio)), math.log1p(row.threshold)
    error = math.hypot(scatter, _sampling_error(old), _sampling_error(new))
    if 0 < error < 10:
        margin = math.exp(Z_95 * error)
        row = replace(row, low=row.ratio / margin, high=row.ratio * margin)
    if size > max(limit, z * max(error, LEAST_NOISE)):
        return matching.changed(row, directed)
    return replace(row, verdict=Verdict.UNCHANGED) if size + Z_95 * error <= limit else row


def _sampling_error(result: Result) -> float:
    """The standard error of the median, as a share of it."""
    if len(result.samples) < 2 or not result.value:
        return 0
    spread = statistics.median([abs(sample - result.value) for sample in result.samples])
    error = MEDIAN_TO_MEAN_ERROR * MAD_TO_SIGMA * spread / math.sqrt(len(result.samples))
    return error / result.value
