"""Where one series' level stepped and stayed."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from service.analysis.expectation import LEVEL_RUNS, TINY, Table, median

LASTS = 4  # runs on each side of a step
PENALTY = 12  # times log(runs), in variances; above the textbook 2, since smoothing correlates
LEAST_SIGMAS = 3.5
SIDE_RUNS = 10  # that a step's two levels are taken from

Segment = Callable[[Table], list[int]]  # `segment`, wherever the caller wants it to run


@dataclass(frozen=True)
class ChangePoint:
    index: int  # of the first value at the new level
    before: slice
    after: slice

    def size(self, logs: Table) -> float:
        return float(np.median(logs[self.after]) - np.median(logs[self.before]))


def segment(signal: Table) -> list[int]:
    """Where each stretch of one level ends. The signal is in units of its noise."""
    import ruptures  # it loads much of SciPy, and most series never need it

    search = ruptures.KernelCPD(kernel="linear", min_size=2).fit(signal)
    return list(map(int, search.predict(pen=PENALTY * math.log(len(signal)))))


def find(
    logs: Table, threshold: float, known: Iterable[int] = (), segment: Segment = segment
) -> list[ChangePoint]:
    """New steps in a series with no gaps. Known ones bound the search, so they never move."""
    edges = sorted({0, *known, len(logs)})
    return [
        point
        for start, end in itertools.pairwise(edges)
        if end - start >= 2 * LASTS
        for point in _within(logs, start, end, math.log1p(threshold), segment)
    ]


def smoothed(logs: Table) -> Table:
    """A running median, which keeps a step's edge and drops one or two odd runs."""
    padded = np.pad(logs, LEVEL_RUNS // 2, constant_values=np.nan)
    return median(sliding_window_view(padded, LEVEL_RUNS), axis=-1)


def sigma(logs: Table) -> float:
    """Run-to-run noise. An upper quantile, so that a series with two modes reads as noisy."""
    return math.hypot(float(np.quantile(abs(np.diff(logs)), 0.75)) / 1.63, TINY)


def _within(logs: Table, start: int, end: int, least: float, segment: Segment) -> list[ChangePoint]:
    smooth, noise = smoothed(logs[start:end]), sigma(logs[start:end])
    if np.ptp(smooth) <= max(least, LEAST_SIGMAS * noise):
        return []
    cuts = [start + cut for cut in segment((smooth - smooth[0]) / noise)]
    points = []
    for left, cut, right in zip([start, *cuts], cuts, cuts[1:], strict=False):
        before = slice(max(left, cut - SIDE_RUNS), cut)
        point = ChangePoint(cut, before, slice(cut, min(right, cut + SIDE_RUNS)))
        if cut - start >= LASTS and right - cut >= LASTS and _holds(logs, point, least, noise):
            points.append(point)
    return points


def _holds(logs: Table, point: ChangePoint, least: float, noise: float) -> bool:
    """Whether it is large and abrupt, as a stretch of slow drift or of a second mode is not."""
    size, cut = point.size(logs), point.index
    side = np.sign(size) * (logs - np.median(logs[point.before]) - size / 2)
    edge = np.median(side[cut : cut + 3]) - np.median(side[cut - 3 : cut])
    clean = (side[cut : cut + LASTS] > 0).all() and np.median(side[cut - LASTS : cut]) < 0
    abrupt = edge > max(least, 0.7 * abs(size))
    return bool(abs(size) > max(least, LEAST_SIGMAS * noise) and clean and abrupt)
