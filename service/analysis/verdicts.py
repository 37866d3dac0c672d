"""From per-process values to verdicts, in stages that are fixed beforehand."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from service.analysis.comparison import Comparison, Row, Verdict
from service.analysis.environment import comparable, differences
from service.analysis.estimate import Estimate, estimate
from service.analysis.measurement import Generation, Measured, Measurement

# The interval's 5% of misses, shared among the stages at which a row may stop.
MISS_RATES = (0.035, 0.005, 0.005, 0.005)
STAGES = len(MISS_RATES)
LOOKS = STAGES - 1  # the last stage only confirms
FALSE_ALARM_RATE = 0.005  # of any row of a whole suite, were the threshold zero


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
    suspected = 0.0
    for stage in sorted({each.stage for each in paired}):
        pooled = estimate([each for each in paired if each.stage <= stage])
        low, high = pooled.interval(MISS_RATES[min(stage, LOOKS)])
        figures = _ratios(pooled, low, high)
        if suspected * pooled.change > limit:
            fresh = estimate([each for each in paired if each.stage == stage])
            if fresh.chance(suspected) < doubt:
                return Judgement(_moved(suspected > 0, measured.higher_is_better), *figures)
        if -limit <= low and high <= limit:
            return Judgement(Verdict.UNCHANGED, *figures)
        direction = math.copysign(1, pooled.change)
        past = abs(pooled.change) > limit and pooled.chance(direction) < doubt
        suspected = direction if past else 0
    more = stage + 1 < (STAGES if suspected else LOOKS)
    return Judgement(Verdict.INCONCLUSIVE, *figures, wants_more=more)


def _ratios(pooled: Estimate, low: float, high: float) -> tuple[float, float | None, float | None]:
    bounded = high - low < 100  # past that it says nothing, and would overflow
    return (
        math.exp(pooled.change),
        math.exp(low) if bounded else None,
        math.exp(high) if bounded else None,
    )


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
        reason=measured.reason,
        old_definition_value=measured.old_definition_value,
        bytes_moved=measured.bytes_moved,
        operations=measured.operations,
        base_profile=measured.base_profile,
        head_profile=measured.head_profile,
    )


def _typical(values: Sequence[float]) -> float | None:
    return statistics.median(values) if values else None
