"""The statistics, from synthetic slices to verdicts, under each kind of noise that GPUs show."""

import functools
from collections import Counter

import numpy as np
import pytest

from service.analysis.comparison import Verdict
from service.analysis.environment import Environment
from service.analysis.estimate import estimate
from service.analysis.measurement import Generation, Measured, Measurement
from service.analysis.slices import process_values
from service.analysis.verdicts import STAGES, compare, judge, wants_more
from service.runners.pairing import METHODS

SUITE = 85
METHOD = METHODS["cuda"]
PROCESSES = 2 * METHOD.live_pairs
SLICES = 4 * PROCESSES


def offsets(random, process):
    """Log time by slice. Every kind of noise includes this one."""
    return random.normal(0, 0.006, PROCESSES)[process] + random.normal(0, 0.01, SLICES)


def drift(random, process):
    """The machine slows by a tenth within a generation, and each has a level of its own."""
    return offsets(random, process) + np.linspace(0, 0.1, SLICES) + random.normal(0, 0.2)


def spikes(random, process):
    hit = random.random(SLICES) < 0.08
    return offsets(random, process) + hit * random.exponential(0.5, SLICES)


def episodes(random, process):
    """A neighbour takes a quarter of the core's speed, for a dozen slices at a time."""
    return offsets(random, process) + 0.25 * (np.cumsum(random.random(SLICES) < 0.08) % 2)


def two_modes(random, process):
    return offsets(random, process) + 0.3 * (random.random(PROCESSES) < 0.18)[process]


def even_modes(random, process):
    return offsets(random, process) + 0.3 * (random.random(PROCESSES) < 0.5)[process]


def one_slow_process(random, process):
    return offsets(random, process) + 0.4 * (process == 1)


STEADY_ENOUGH = [offsets, drift, spikes, episodes, one_slow_process]
NOISES = [*STEADY_ENOUGH, two_modes, even_modes]


def measure(random, noise, slowdown=0.0, stalls=0.0, half_take=None):
    """`half_take` makes each slice one call, and half of the head's so many times as slow."""
    measured = Measured("row")
    for stage, pairs in enumerate(METHOD.pairs):
        for _ in range(pairs // METHOD.live_pairs):
            process = np.argsort(random.random((4, PROCESSES))).ravel()
            head = process % 2
            steady = 1e4 * np.exp(noise(random, process)) * (1 + slowdown * head)
            interrupts = 0.05 * random.poisson(0.4, SLICES)
            means = steady * (1 + stalls * head + interrupts)
            if half_take:
                means = steady = steady * np.where(
                    head & (random.random(SLICES) < 0.5), half_take, 1
                )
            values = process_values(process, means, steady)
            sides = [
                each[side::2].tolist() for each in (values.mean, values.steady) for side in (0, 1)
            ]
            measured.generations.append(Generation(stage, *sides))
        if not wants_more(measured, SUITE):
            break
    return judge(measured, SUITE)


@functools.cache
def many(noise, count, **change):
    random = np.random.default_rng(NOISES.index(noise))
    return [measure(random, noise, **change) for _ in range(count)]


def test_the_method_has_a_size_for_every_stage():
    assert {len(method.pairs) for method in METHODS.values()} == {STAGES}


@pytest.mark.parametrize("noise", NOISES)
def test_identical_code_raises_no_alarm_and_its_intervals_hold(noise):
    judged = many(noise, 250)
    assert {each.verdict for each in judged} <= {Verdict.UNCHANGED, Verdict.INCONCLUSIVE}
    assert np.mean([each.low <= 1 <= each.high for each in judged]) >= 0.93


@pytest.mark.parametrize("noise", STEADY_ENOUGH)
def test_identical_code_reads_unchanged_and_sharply(noise):
    judged = many(noise, 250)
    assert Counter(each.verdict for each in judged)[Verdict.UNCHANGED] >= 238
    assert np.quantile([abs(each.ratio - 1) for each in judged], 0.9) < 0.006


def test_intervals_are_no_wider_than_they_need_be():
    assert np.mean([each.low <= 1 <= each.high for each in many(offsets, 600)]) <= 0.98


@pytest.mark.parametrize("noise", STEADY_ENOUGH)
@pytest.mark.parametrize(("slowdown", "verdict"), [(0.03, "regressed"), (-0.05, "improved")])
def test_a_small_change_is_caught(noise, slowdown, verdict):
    assert Counter(each.verdict for each in many(noise, 100, slowdown=slowdown))[verdict] >= 95


@pytest.mark.parametrize("noise", NOISES)
def test_a_slowdown_never_reads_unchanged(noise):
    assert Verdict.UNCHANGED not in {each.verdict for each in many(noise, 100, slowdown=0.03)}


def test_stalls_that_the_steady_time_leaves_out_still_count():
    judged = many(offsets, 100, stalls=0.05)
    assert Counter(each.verdict for each in judged)[Verdict.REGRESSED] >= 95
    assert np.median([each.ratio for each in judged]) == pytest.approx(1.05, abs=0.004)


@pytest.mark.parametrize("half_take", [1.3, 2, 6])
def test_a_stall_on_half_the_calls_of_a_slow_row_counts(half_take):
    judged = many(offsets, 100, half_take=half_take)
    verdicts = Counter(each.verdict for each in judged)
    assert verdicts[Verdict.REGRESSED] >= 95
    assert Verdict.UNCHANGED not in verdicts
    assert np.median([each.ratio for each in judged]) == pytest.approx(
        0.5 + half_take / 2, rel=0.15
    )


@pytest.mark.parametrize("noise", NOISES)
def test_a_slow_row_of_identical_code_raises_no_alarm(noise):
    judged = many(noise, 100, half_take=1)
    assert {each.verdict for each in judged} <= {Verdict.UNCHANGED, Verdict.INCONCLUSIVE}
    assert np.mean([each.low <= 1 <= each.high for each in judged]) >= 0.9


def test_rare_stalls_are_never_unchanged():
    random = np.random.default_rng(0)
    for _ in range(50):
        steady = 1e4 * np.exp(random.normal(0, 0.006, (2, 16)))
        stalled = steady[1] * np.where(random.permutation(16) < 3, 4, 1)
        sides = (each.tolist() for each in (steady[0], stalled, *steady))
        judged = judge(Measured("row", generations=[Generation(0, *sides)]), SUITE)
        assert (judged.verdict, judged.wants_more) == (Verdict.INCONCLUSIVE, True)
        assert judged.ratio > 1.2


def stage(number, ratio):
    return Generation(
        number, [100, 100.2, 99.8, 100.1], [ratio * v for v in (100.1, 99.9, 100, 100)]
    )


def test_one_slow_run_is_measured_again_and_raises_no_alarm():
    measured = Measured("row", generations=[stage(0, 1.4)])
    assert (judge(measured, 1).verdict, wants_more(measured, 1)) == (Verdict.INCONCLUSIVE, True)
    measured.generations += [stage(1, 1), stage(2, 1), stage(3, 1)]
    assert judge(measured, 1).verdict is not Verdict.REGRESSED


def test_less_throughput_is_a_regression():
    measured = Measured("row", higher_is_better=True, generations=[stage(0, 0.5), stage(1, 0.5)])
    assert judge(measured, 1).verdict is Verdict.REGRESSED


@pytest.mark.parametrize(("head", "verdict"), [(0, "unchanged"), (5, "regressed")])
def test_zero_has_no_ratio(head, verdict):
    measured = Measured("row", generations=[Generation(n, [0, 0], [head, head]) for n in (0, 1)])
    assert (judge(measured, 1).verdict, judge(measured, 1).ratio) == (verdict, None)


def test_different_cards_are_not_compared():
    measured = Measured("row", generations=[stage(0, 2), stage(1, 2)])
    comparison = compare(Measurement([measured], Environment(device="A"), Environment(device="B")))
    assert [row.verdict for row in comparison.rows] == [Verdict.INCONCLUSIVE]
    assert "not comparable" in comparison.notes[0]


@pytest.mark.parametrize(("generations", "size"), [(1, 3), (2, 8), (12, 1), (1, 6)])
def test_the_standard_error_is_true_for_every_shape_of_run(generations, size):
    random = np.random.default_rng(size)
    fits = [
        estimate([tuple(random.normal(level, 1, (2, size))) for level in range(generations)])
        for _ in range(1500)
    ]
    assert 0.93 <= np.mean([abs(fit.change) <= fit.margin(0.05) for fit in fits]) <= 0.97
