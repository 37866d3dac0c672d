"""What a suite's history says that its next run should be, and how surprising a run is.

A table has a row for each run, oldest first, and a column for each series. It holds logarithms,
with NaN where a value is missing.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Table = NDArray[np.float64]

LOOKBACK = 80  # runs
LEVEL_RUNS = 5
HALF_LIFE = 8  # runs
TAIL = 0.97  # the quantile of past errors that stands for spikes and slow modes
LEAST_NOISE = 0.008  # a quiet past does not promise a quiet future
CLIP = 3  # in spreads: the most that one spike weighs
RIDGE = 2
ALARM = 2.97  # the score above which a series has risen
GROSS = 1.8  # a ratio that is an alarm in any series that has not been there before
TINY = 0.002  # added to a spread before dividing by it


@dataclass(frozen=True)
class Expectation:
    level: Table  # the median of the last few runs
    last: Table
    spread: Table  # the standard deviation, with spikes clipped
    reach: Table  # how far the series' spikes and slow modes rise
    highest: Table  # the highest spike
    _past: Table  # residuals in spreads, weighted by age
    _solved: Table
    _suite_reach: float

    def rise(self, runs: Table) -> Table:
        """Above both the level and the last run, which may itself have been a step."""
        rise: Table = runs - np.maximum(self.level, self.last)
        return rise

    def score(self, runs: Table) -> Table:
        """How surprising each rise is. `runs` may be one run or several, each judged alone."""
        change = runs - self.level
        # A last run that is too high for noise may be a step, which this run only continues.
        rise = np.minimum(change, runs - self.last + CLIP * np.hypot(self.spread, TINY))
        noise = np.hypot((self.spread + self.reach) / 2, LEAST_NOISE)
        own = (rise - self._shared(change)) / noise
        gross = ALARM * self.rise(runs) / np.maximum(math.log(GROSS), self.highest)
        # The others cannot explain a rise that they all have, if the suite has never had one.
        suite = median(change, axis=-1)[..., None]
        together = np.minimum(suite, 2 * rise) / np.hypot(self._suite_reach, 2 * LEAST_NOISE)
        score: Table = np.maximum(np.maximum(own, gross), together)
        return score

    def _shared(self, change: Table) -> Table:
        """The part of each change that the other series predict: a ridge regression on them.

        It is solved over runs, not over series, so the cost grows linearly with the suite.
        """
        unit = np.hypot(self.spread, TINY)
        standard = np.nan_to_num(np.clip(change / unit, -CLIP, CLIP))
        own_weight = (self._past * self._solved).sum(axis=0)
        predicted = (standard @ self._past.T) @ self._solved - own_weight * standard
        shared: Table = unit * predicted / (1 - own_weight)
        return shared


def logarithms(values: Table) -> Table:
    """Zero has none, and counts as missing."""
    return np.log(np.where(values > 0, values, np.nan))


def expect(history: Table) -> Expectation:
    logs = history[-LOOKBACK:]
    errors = residuals(logs)
    suite_reach = np.nan_to_num(median(errors, axis=-1)).max(initial=0)
    age = 0.5 ** (np.arange(len(logs))[::-1, None] / HALF_LIFE)
    weights = age * np.isfinite(errors)
    weights /= np.maximum(weights.sum(axis=0), 1e-300)
    errors = np.nan_to_num(errors)
    cap = (CLIP + 1) * _quantile(abs(errors), weights, 0.75)
    spread = np.sqrt((weights * np.minimum(abs(errors), cap) ** 2).sum(axis=0))
    slow = age**0.25  # how series move together changes more slowly, and takes more runs to see
    past = np.clip(errors / np.hypot(spread, TINY), -CLIP, CLIP) * np.sqrt(slow / slow.sum())
    recent = _packed(logs)[-LEVEL_RUNS:]
    return Expectation(
        level=median(recent),
        last=recent[-1],
        spread=spread,
        reach=np.maximum(_quantile(errors, weights, TAIL), 0),
        highest=errors.max(axis=0),
        _past=past,
        _solved=np.linalg.solve(past @ past.T + RIDGE * np.eye(len(past)), past),
        _suite_reach=float(suite_reach),
    )


def residuals(logs: Table) -> Table:
    """Each value less the level just before or just after it, whichever is nearer.

    So a spike counts as noise, and a lasting step does not.
    """
    width = LEVEL_RUNS - 1
    padded = np.pad(logs, [(width, width), (0, 0)], constant_values=np.nan)
    levels = median(sliding_window_view(padded, width, axis=0), axis=-1)
    before, after = logs - levels[: len(logs)], logs - levels[width + 1 :]
    return np.where(np.isnan(after) | (abs(before) < abs(after)), before, after)


def median(table: Table, axis: int = 0) -> Table:
    """Ignores NaN, many times faster than np.nanmedian."""
    ordered, count = np.sort(table, axis), np.isfinite(table).sum(axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, (count - i) // 2, axis) for i in (1, 0))
    middle: Table = ((low + high) / 2).squeeze(axis)
    return middle


def _packed(logs: Table) -> Table:
    """Each series' values moved to the end, and its gaps to the start."""
    return np.take_along_axis(logs, np.argsort(np.isfinite(logs), axis=0, kind="stable"), axis=0)


def _quantile(table: Table, weights: Table, share: float) -> Table:
    order = np.argsort(table, axis=0)
    reached = np.take_along_axis(weights, order, axis=0).cumsum(axis=0) >= share
    columns = np.arange(table.shape[1])
    found: Table = table[order[reached.argmax(axis=0), columns], columns]
    return found
