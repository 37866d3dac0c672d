import numpy as np
import pytest

from service.analysis import matching, single_run
from service.analysis.results import Result


def noise(runs=40, series=30, sigma=0.003, seed=0):
    return 100 * np.random.default_rng(seed).lognormal(0, sigma, (runs, series))


def judge(history, run, higher_is_better=False):
    def results(values):
        return [Result(f"b{i}", float(v), "ns", higher_is_better) for i, v in enumerate(values)]

    return single_run.judge(matching.match(results(history[-1]), results(run), 0.02), history)


def verdicts(rows):
    return [str(row.verdict) for row in rows]


@pytest.mark.parametrize(
    "higher_is_better, expected",
    [
        (False, ["regressed", "improved"]),
        (True, ["improved", "regressed"]),
        (None, ["inconclusive"] * 2),
    ],
)
def test_five_percent_shows_in_a_quiet_series(higher_is_better, expected):
    run = noise(1, seed=1)[0] * [1.05, 0.95, *[1] * 28]
    found = verdicts(judge(noise(), run, higher_is_better))
    assert found[:2] == expected
    assert set(found[2:]) <= {"unchanged", "inconclusive"} and found.count("unchanged") > 24


def test_identical_code_raises_few_alarms_through_spikes_and_two_modes():
    random = np.random.default_rng(2)
    table = noise(120, sigma=0.01)
    table[:, :10] *= np.where(random.random((120, 10)) < 0.3, 1.3, 1)
    table[:, 10:20] *= np.exp(0.005 * random.standard_t(3, (120, 10)))
    found = [row for t in range(30, 120) for row in verdicts(judge(table[:t], table[t]))]
    assert found.count("regressed") < 0.005 * len(found)


def test_a_doubling_is_caught_in_a_noisy_series():
    history = noise(sigma=0.1)
    rows = judge(history, np.median(history, axis=0) * [2.4, *[1] * 29])
    assert rows[0].verdict == "regressed"
    assert "unchanged" not in verdicts(rows)


def test_a_whole_suite_slowdown_is_not_explained_away():
    shared = noise(series=1, sigma=0.012, seed=3)
    assert set(verdicts(judge(noise() * shared / 100, np.full(30, 112.0)))) == {"regressed"}


def test_a_step_on_main_is_not_blamed_on_the_next_run():
    history = noise()
    history[-1, 0] *= 1.5
    row = judge(history, history[-1])[0]
    assert (row.verdict, row.ratio) == ("inconclusive", 1)


def test_too_little_history_shows_the_ratio():
    [row] = judge(noise(3, 1, sigma=0), [150])
    assert (row.verdict, row.ratio, row.moved) == ("inconclusive", 1.5, True)
    assert row.reason == "history has 3 of the 10 runs needed"


def test_zero_stays_unchanged_and_then_changes_with_no_ratio():
    rows = judge(np.zeros((12, 2)), [0, 5])
    assert [(row.verdict, row.ratio) for row in rows] == [("unchanged", None), ("regressed", None)]
