import numpy as np
import pytest

from service.analysis import steps
from service.analysis.series import MISSING, Points, edits, noise_band, trend


def series(values, changes=None, spans=1, definitions=0):
    count = len(values)
    cells = np.full(count, MISSING)
    cells["value"] = values * np.random.default_rng(0).lognormal(0, 0.002, count)
    cells["definition"] = definitions
    if changes is not None:
        cells["change"], cells["error"] = changes, 0.001
    order = np.arange(count)
    spans = np.broadcast_to(0 if changes is None else spans, count)
    return Points(order, order.astype(object), order, spans, order * 0.0, order * 0, cells)


STEP = np.repeat([100.0, 150.0], 10)


def test_an_edit_starts_a_new_stretch_and_is_no_step():
    edited = series(STEP, definitions=np.repeat([1, 2], 10))
    assert (edits(edited), steps.other_steps(edited, 0.02, [])) == ([10], [])
    assert [each.index for each in steps.other_steps(series(STEP, definitions=1), 0.02, [])] == [10]


@pytest.mark.parametrize("paired, cause", [(1, "environment"), (1.5, "code")])
def test_the_pair_tells_whose_step_it_is_even_with_no_verdict(paired, cause):
    changes = np.log(np.where(np.arange(20) == 10, paired, 1))
    [step] = steps.other_steps(series(STEP, changes), 0.02, [])
    assert (step.cause, step.after / step.before) == (cause, pytest.approx(1.5, abs=0.01))


def test_a_long_series_has_each_step_once():
    levels = np.repeat(100 * 1.1 ** np.arange(13), 39)
    found = steps.other_steps(series(levels), 0.02, [])
    assert [each.index for each in found] == list(range(39, len(levels), 39))


def test_a_pair_that_spans_measured_commits_is_not_counted_twice():
    line = trend(series(np.ones(4), [0, 0.1, 0.2, 0.3], spans=[1, 1, 1, 3]))
    assert line == pytest.approx([0, 0.1, 0.3, 0.3])


def test_drift_needs_a_gradual_loss_that_the_values_share():
    ramp, changes = 100 * 1.005 ** np.arange(30), np.full(30, 0.005)
    assert steps.drift(series(ramp), 0.02, 0, 1, 100)
    assert steps.drift(series(ramp, changes), 0.02, 0, 1, 100)
    assert not steps.drift(series(ramp, changes), 0.02, 0, -1, 100)  # a throughput that rose
    assert not steps.drift(series(np.full(30, 100), changes), 0.02, 0, 1, 100)  # biased pairs
    assert not steps.drift(series(STEP), 0.02, np.log(1.5), 1, 100)


def test_the_noise_band_holds_most_runs():
    noisy = series(100 * np.random.default_rng(1).lognormal(0, 0.03, 2000))
    low, high = noise_band(noisy)
    assert 0.93 < np.mean((low < noisy.cells["value"]) & (noisy.cells["value"] < high)) < 0.99
