"""From per-process values to verdicts, in stages that are fixed beforehand."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.analysis.comparison import Comparison, Row, Verdict
from service.analysis.environment import comparable, differences
from service.analysis.estimate import Estimate, estimate
from service.analysis.measurement import Generation, Measured, Measurement

# The interval's 5% of misses, shared among the stages at which a row may stop.
MISS_RATES = (0.015, 0.03, 0.003, 0.002)
STAGES = len(MISS_RATES)
LOOKS = STAGES - 1  # the last stage only confirms
FALSE_ALARM_RATE = 0.001  # of any row of a whole suite, were the threshold zero
SHARP = 0.28  # of the threshold: a wider margin earns a second stage, whatever the verdict


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    wants_more: bool = False


def compare(measurement: Measurement) -> Comparison:
    base, head = measurement.base, measurement.head
    suite_size = sum(each.outcome == "measured" for each in measurement.benchmarks)
    differing = differences(base, head) if base else []
    otherwise, notes = None, []
    if base is None:
        otherwise, notes = Verdict.ADDED, ["One tree was timed alone, with nothing to compare."]
    elif not comparable(base, head):
        otherwise = Verdict.INCONCLUSIVE
        notes = ["The sides ran on different devices or drivers, and are not comparable."]
    return Comparison(
        rows=[_row(each, suite_size, otherwise) for each in measurement.benchmarks],
        environment=head,
        differences=differing,
        conditions=measurement.conditions,
        measures_project=measurement.loads_project or bool(differing),
        notes=notes,
    )


def wants_more(measured: Measured, suite_size: int) -> bool:
    """Whether another stage of fresh processes could still decide it."""
    return measured.outcome == "measured" and judge(measured, suite_size).wants_more


def judge(measured: Measured, suite_size: int) -> Judgement:
    paired = [each for each in measured.generations if each.base and each.head]
    if not paired:
        return Judgement(Verdict.INCONCLUSIVE, wants_more=not measured.generations)
    if any(0 in each.base + each.head for each in paired):
        return _judge_with_zeros(paired, measured.higher_is_better)

    limit = math.log1p(measured.threshold)
    # A false alarm must pass two independent tests, in either direction, at any look at any row.
    doubt = math.sqrt(FALSE_ALARM_RATE / (2 * LOOKS * max(suite_size, 1)))
    suspected, by_means = 0.0, False
    for stage in sorted({each.stage for each in paired}):
        so_far = [each for each in paired if each.stage <= stage]
        # A suspect is confirmed by the values that raised the suspicion.
        if suspected:
            pooled = _estimate(so_far, by_means)
        else:
            pooled, by_means = _telling_estimate(so_far, limit)
        margin = pooled.margin(MISS_RATES[min(stage, LOOKS)])
        figures = _ratios(pooled.change, margin)
        if suspected * pooled.change > limit:
            fresh = _estimate([each for each in paired if each.stage == stage], by_means)
            if fresh.chance(suspected) < doubt:
                return Judgement(_moved(suspected > 0, measured.higher_is_better), *figures)
        blunt = stage == 0 and margin > SHARP * limit
        if abs(pooled.change) + margin <= limit and not (blunt and so_far != paired):
            if measured.crowded:
                return Judgement(Verdict.INCONCLUSIVE, *figures)
            return Judgement(Verdict.UNCHANGED, *figures, wants_more=blunt)
        direction = math.copysign(1, pooled.change)
        past = abs(pooled.change) > limit and pooled.chance(direction) < doubt
        suspected = direction if past else 0
    more = stage + 1 < (STAGES if suspected else LOOKS)
    return Judgement(Verdict.INCONCLUSIVE, *figures, wants_more=more)


def _telling_estimate(generations: Sequence[Generation], limit: float) -> tuple[Estimate, bool]:
    """The estimate to judge by, and whether it is that of the means."""
    means = _estimate(generations, by_means=True)
    if not all(each.head_steady for each in generations):
        return means, True
    steady = _estimate(generations, by_means=False)
    return (means, True) if _stalls_differ(generations, means, steady, limit) else (steady, False)


def _stalls_differ(
    generations: Sequence[Generation], means: Estimate, steady: Estimate, limit: float
) -> bool:
    """Whether the means must judge, though the steady times are much the quieter.

    Interruptions hit both sides alike, and cancel. Stalls of one side's own making do not.
    """
    stalls = [
        (np.log(np.divide(g.base, g.base_steady)), np.log(np.divide(g.head, g.head_steady)))
        for g in generations
    ]
    regular = estimate(stalls)
    if abs(regular.change) > max(limit / 2, regular.margin(0.005)):
        return True
    # Where slices hold one call and many stall, some processes' steady times are the stalled ones.
    disagree = abs(means.change - steady.change) > max(limit / 2, means.margin(0.005))
    if disagree or (abs(means.change) > limit and means.error < steady.error / 1.5):
        return True
    # Rare stalls reach too few processes for that test. Where one side has nearly all of them,
    # they still rule out "unchanged". One hiccup a side is put down to the machine.
    sides = [np.sort(np.concatenate(side)) for side in zip(*stalls, strict=True)]
    usual = np.median(np.concatenate(sides))
    less, more = sorted(np.maximum(side[:-1] - usual, 0).sum() / len(side) for side in sides)
    one_sided = more > max(less + 2 * limit, 5 * less)
    return bool(one_sided) and abs(steady.change) <= limit


def _estimate(generations: Sequence[Generation], by_means: bool) -> Estimate:
    has_steady = all(each.head_steady for each in generations)
    steady = has_steady and not by_means
    sides = ((g.base_steady, g.head_steady) if steady else (g.base, g.head) for g in generations)
    logs = [(np.log(base), np.log(head)) for base, head in sides]
    # Where stalls are the matter, the processes that met one are no outliers.
    return estimate(logs, robust=steady or not has_steady)


def _ratios(change: float, margin: float) -> tuple[float | None, float | None, float | None]:
    """The ratio and its bounds. Past these sizes they say nothing, and would overflow."""
    if abs(change) > 300:
        return None, None, None
    if margin > 50:
        return math.exp(change), None, None
    return math.exp(change), math.exp(change - margin), math.exp(change + margin)


def _moved(rose: bool, higher_is_better: bool) -> Verdict:
    return Verdict.IMPROVED if rose == higher_is_better else Verdict.REGRESSED


def _judge_with_zeros(paired: Sequence[Generation], higher_is_better: bool) -> Judgement:
    """A count that is or was zero has no ratio, so every process must agree."""
    base = [value for each in paired for value in each.base]
    head = [value for each in paired for value in each.head]
    if not any(base + head):
        return Judgement(Verdict.UNCHANGED)
    agreed = (all(head) and not any(base)) or (all(base) and not any(head))
    if agreed and len({each.stage for each in paired}) > 1:
        return Judgement(_moved(all(head), higher_is_better))
    return Judgement(Verdict.INCONCLUSIVE, wants_more=agreed)


def _row(measured: Measured, suite_size: int, otherwise: Verdict | None) -> Row:
    current = _typical([value for each in measured.generations for value in each.head])
    previous = _typical([value for each in measured.generations for value in each.base])
    if measured.outcome != "measured":
        judgement = Judgement(Verdict(measured.outcome))
    else:
        judgement = Judgement(otherwise) if otherwise else judge(measured, suite_size)
    if judgement.ratio and current and previous:
        # Two separate medians would carry drift, and disagree with the paired ratio.
        middle, half = math.sqrt(current * previous), math.sqrt(judgement.ratio)
        current, previous = middle * half, middle / half
    return Row(
        name=measured.name,
        verdict=judgement.verdict,
        unit=measured.unit,
        current=current,
        previous=previous,
        ratio=judgement.ratio,
        low=judgement.low,
        high=judgement.high,
        edited=measured.edited,
        higher_is_better=measured.higher_is_better,
        threshold=measured.threshold,
        reason=measured.reason or ("another program was using the GPU" if measured.crowded else ""),
        old_definition_value=measured.old_definition_value,
        bytes_moved=measured.bytes_moved,
        operations=measured.operations,
        base_profile=measured.base_profile,
        head_profile=measured.head_profile,
    )


def _typical(values: Sequence[float]) -> float | None:
    return statistics.median(values) if values else None
