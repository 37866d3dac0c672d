"""Verdicts on one uploaded run, from each series' own history."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from service.analysis import matching
from service.analysis.comparison import Row, Verdict
from service.analysis.expectation import ALARM, LOOKBACK, Expectation, Table, expect, logarithms

LEAST_HISTORY = 10  # runs
SPREADS_95 = 2.5  # errors are taken from the nearer level, so a spread understates sigma


@dataclass(frozen=True)
class Rule:
    """For changes in one direction. Negated logarithms make it the rule for the other."""

    expectation: Expectation
    enough: Table  # infinite where a series has too little history, else zero

    @classmethod
    def fit(cls, logs: Table) -> "Rule":
        counts = np.isfinite(logs[-LOOKBACK:]).sum(axis=0)
        return cls(expect(logs), np.where(counts >= LEAST_HISTORY, 0, np.inf))

    def score(self, runs: Table, threshold: float | Table) -> Table:
        """Above ALARM is a verdict. A rise within the threshold never is."""
        past = self.expectation.rise(runs) > np.log1p(threshold) + self.enough
        return np.where(past, self.expectation.score(runs), -np.inf)

    def least_rise(self, run: Table) -> Table:
        """The end of a 95% interval."""
        expected = self.expectation
        return expected.rise(run) - np.maximum(SPREADS_95 * expected.spread, expected.reach)


def judge(matched: Sequence[matching.Match], history: Table) -> list[Row]:
    """`history` holds values: a column for each row, and comparable runs up to the base."""
    rows = [row for row, _, _ in matched]
    open_ = np.array([matching.undecided(row) for row in rows])
    if not open_.any():
        return rows
    logs = logarithms(history) if len(history) else np.full((1, len(rows)), np.nan)
    run = logarithms(np.where(open_, [row.current or 0 for row in rows], 0))
    thresholds = np.array([row.threshold for row in rows])
    up, down = Rule.fit(logs), Rule.fit(-logs)
    alarms = np.maximum(up.score(run, thresholds), down.score(-run, thresholds)) > ALARM
    lows, highs = up.least_rise(run), -down.least_rise(-run)
    steady = ((history == [row.previous or 0 for row in rows]) | np.isnan(history)).all(axis=0)
    counts = np.isfinite(history[-LOOKBACK:]).sum(axis=0)

    for i in np.flatnonzero(open_).tolist():
        row, _, new = matched[i]
        directed = new is not None and new.higher_is_better is not None
        if row.current == row.previous == 0:
            row = replace(row, verdict=Verdict.UNCHANGED)
        elif counts[i] < LEAST_HISTORY:
            row = replace(row, reason=f"history has {counts[i]} of the {LEAST_HISTORY} runs needed")
        elif row.ratio is None:
            row = matching.changed(row, directed) if steady[i] else row
        elif not up.enough[i] and max(-lows[i], highs[i]) < 100:
            row = replace(row, low=math.exp(lows[i]), high=math.exp(highs[i]))
            if alarms[i]:
                row = matching.changed(row, directed)
            elif max(-lows[i], highs[i]) <= math.log1p(row.threshold):
                row = replace(row, verdict=Verdict.UNCHANGED)
        rows[i] = row
    return rows
