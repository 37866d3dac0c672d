import numpy as np
import pytest

from service.analysis import changepoints


def series(*levels, sigma=0.005, seed=0):
    """Each level is a value and how many runs it lasts."""
    values = np.concatenate([np.full(runs, value) for value, runs in levels])
    return np.log(values) + np.random.default_rng(seed).normal(0, sigma, len(values))


def places(logs, known=()):
    return [point.index for point in changepoints.find(logs, 0.02, known)]


@pytest.mark.parametrize("seed", range(10))
def test_steps_are_placed_exactly_and_spikes_are_not_steps(seed):
    logs = series((100, 20), (140, 1), (100, 9), (106, 15), (50, 2), (106, 8), (90, 6), seed=seed)
    first, second = changepoints.find(logs, 0.02)
    assert (first.index, second.index) == (30, 55)
    assert np.exp(first.size(logs)) == pytest.approx(1.06, abs=0.01)


def test_a_step_counts_once_it_has_lasted():
    assert places(series((100, 20), (120, 3))) == []
    assert places(series((100, 20), (120, 4))) == [20]


def test_a_known_step_is_not_found_again():
    assert places(series((100, 20), (120, 10), (150, 10)), known=[20]) == [30]


def test_noise_and_slow_drift_have_no_steps():
    random = np.random.default_rng(0)
    assert not any(places(0.02 * random.standard_t(3, 80)) for _ in range(100))
    assert places(series((100, 30), sigma=0.001) + 0.005 * np.arange(30)) == []
