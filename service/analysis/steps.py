"""One series' steps, each the code's doing or the environment's, and its slow drift."""

import math
import statistics
from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from service.analysis import changepoints, matching
from service.analysis.comparison import Z_95, Row, Verdict
from service.analysis.expectation import LEVEL_RUNS, Table
from service.analysis.series import Points, edits, trend, unbroken

WINDOW, STRIDE = 120, 80  # runs searched at once, and between two searches
FALSE_ALARM_RATE = 0.001  # over a suite; low, as drift is looked for again at every commit


class Cause(StrEnum):
    CODE = "code"
    ENVIRONMENT = "environment"
    DRIFT = "drift"  # the code's too, but of no one commit


@dataclass(frozen=True)
class Change:
    index: int  # of the first point at the new level
    cause: Cause
    before: float | None  # None where a pair saw a count leave zero or reach it
    after: float
    rose: bool
    paired: bool  # a pair showed it, and not only the history


def paired_steps(series: Points) -> list[Change]:
    found = []
    for index in np.flatnonzero(series.cells["moved"]).tolist():
        value, change, _, _, moved = series.cells[index].item()
        before = None if math.isnan(change) else value / math.exp(change)
        found.append(Change(index, Cause.CODE, before, value, moved > 0, paired=True))
    return found


def other_steps(
    series: Points,
    threshold: float,
    known: Collection[int],
    segment: changepoints.Segment = changepoints.segment,
) -> list[Change]:
    """Steps that no pair's verdict accounts for. `known` are the runs of those found before."""
    kept = np.flatnonzero(series.cells["value"] > 0)
    series = series.rows(kept)
    values = series.cells["value"]
    explained = np.cumsum(_changes(series, moved=True))
    logs, drifted = np.log(values) - explained, trend(series) - explained
    edges = {*edits(series), *np.flatnonzero(np.isin(series.runs, list(known))).tolist()}
    found = []
    for start in range(0, max(1, len(logs) - WINDOW + STRIDE), STRIDE):
        window = slice(start, start + WINDOW)
        inside = [edge - start for edge in edges if start < edge < start + WINDOW]
        for point in changepoints.find(logs[window], threshold, inside, segment):
            index, size = start + point.index, point.size(logs[window])
            edges.add(index)
            if cause := _cause(series, index, size, point.size(drifted[window])):
                after = math.exp(np.median(logs[window][point.after]) + explained[index])
                before = after / math.exp(size)
                found.append(Change(int(kept[index]), cause, before, after, size > 0, False))
    return found


def _cause(series: Points, index: int, size: float, drifted: float) -> Cause | None:
    if not unbroken(series.rows(slice(index - 1, index + 1))):
        same = series.environments[index] == series.environments[index - 1]
        return Cause.CODE if same else Cause.ENVIRONMENT
    # The commit before was measured twice. What its pair with this one lacks is the machine's.
    if _changes(series, moved=False)[index] / size > 0.5:
        return Cause.CODE
    return None if drifted / size > 0.5 else Cause.ENVIRONMENT


def drift(
    series: Points, threshold: float, stepped: float, worse: int, suite_size: int
) -> tuple[float, float] | None:
    """The level at the release, which is the first point, and now; if it got worse by degrees.

    `stepped` is the logarithm of what the code's steps since then add up to, and `worse` is 1
    where a rise is a loss, else -1.
    """
    series = series.rows(series.cells["value"] > 0)
    if len(series) < 3:
        return None
    logs, least = np.log(series.cells["value"]), math.log1p(threshold)
    alike = len(set(series.environments.tolist())) == 1 and not edits(series)
    if np.isfinite(series.cells["change"][1:]).any():
        total, error = _chained(series)
        least = max(least, _z(suite_size) * error)
        # A bias between the sides would add up too, so on one machine the values must agree.
        if alike and worse * (np.median(logs[-3:]) - logs[0]) < worse * total / 2:
            return None
        now = logs[-1]
    elif alike and len(series) >= 2 * LEVEL_RUNS:
        now = worse * (worse * logs[-LEVEL_RUNS:]).min()  # a fresh step is not drift
        total = now - np.median(logs[:LEVEL_RUNS])
        least = max(least, _z(suite_size) * changepoints.sigma(logs))
    else:
        return None
    if worse * total > least and worse * (total - stepped) > least:
        return math.exp(now - total), math.exp(now)
    return None


def chained_row(row: Row, series: Points, suite_size: int) -> Row:
    """The verdict on an unbroken series' last point against its first."""
    total, error = _chained(series)
    assert row.current is not None
    low, high, least = total - Z_95 * error, total + Z_95 * error, math.log1p(row.threshold)
    row = replace(row, previous=row.current / math.exp(total), ratio=math.exp(total), reason="")
    if error < 10:
        row = replace(row, low=math.exp(low), high=math.exp(high))
    if abs(total) > max(least, _z(suite_size) * error):
        return matching.changed(row, directed=True)
    settled = -least <= low and high <= least
    return replace(row, verdict=Verdict.UNCHANGED if settled else Verdict.INCONCLUSIVE)


def _chained(series: Points) -> tuple[float, float]:
    line = trend(series)
    errors = series.cells["error"][1:].astype(float)
    return float(line[-1] - line[0]), math.sqrt(np.nansum(errors**2))


def _changes(series: Points, moved: bool) -> Table:
    """The paired changes that got a verdict, or those that did not."""
    chosen = (series.cells["moved"] != 0) == moved
    return np.where(chosen, np.nan_to_num(series.cells["change"].astype(float)), 0)


def _z(suite_size: int) -> float:
    return statistics.NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / max(suite_size, 1))
