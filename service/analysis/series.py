"""Series as tables: a row for each run in first-parent order, and a column for each series."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from service.analysis.changepoints import sigma, smoothed
from service.analysis.expectation import TINY, Table, logarithms

CELL = np.dtype(
    [
        ("value", "<f8"),  # NaN where the run has none
        ("change", "<f4"),  # log of its ratio to the base that it was paired with; else NaN
        ("error", "<f4"),  # the change's standard error
        ("definition", "<u4"),  # a checksum of the benchmark's code; zero where unknown
        ("moved", "i1"),  # the pair's verdict: 1 if it rose, -1 if it fell
    ]
)
MISSING = np.array((math.nan, math.nan, math.nan, 0, 0), CELL)
BAND_RUNS = 20

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Points:
    runs: Integers
    commits: NDArray[np.object_]
    positions: Integers  # on the main branch's first-parent line
    spans: Integers  # how many commits back each run's base is; zero if it had none
    times: Table  # the commits'; they label a point and never order it
    environments: Integers
    cells: NDArray[np.void]  # of CELL

    def __len__(self) -> int:
        return len(self.runs)

    def rows(self, chosen: Any) -> "Points":
        return Points(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def column(self, index: int) -> "Points":
        """One series, less the runs that lack it."""
        one = replace(self, cells=self.cells[:, index])
        present = ~np.isnan(one.cells["value"])
        return one if present.all() else one.rows(present)


def checksum(definition: str) -> int:
    return zlib.crc32(definition.encode(errors="replace"))


def interleave(tables: Sequence[Points]) -> Points:
    """The same series from several devices, as one line. The first to have a commit gives it."""
    if len(tables) == 1:
        return tables[0]
    whole = Points(*(np.concatenate([getattr(t, f.name) for t in tables]) for f in fields(Points)))
    firsts = np.sort(np.unique(whole.commits, return_index=True)[1])
    return whole.rows(firsts[np.argsort(whole.positions[firsts], kind="stable")])


def edits(series: Points) -> list[int]:
    """Where a changed definition starts a new stretch."""
    known = np.flatnonzero(series.cells["definition"])
    changed = np.diff(series.cells["definition"][known]) != 0
    return list(known[1:][changed].tolist())


def trend(series: Points) -> Table:
    """Paired changes added up, as logarithms. No machine's speed enters it."""
    changes = np.nan_to_num(series.cells["change"].astype(float))
    bases = series.positions - series.spans
    # A pair that reaches back over later-measured commits holds their changes too.
    for i in 1 + np.flatnonzero((bases[1:] < series.positions[:-1]) & (changes[1:] != 0)):
        changes[i] -= changes[np.searchsorted(series.positions, bases[i], "right") : i].sum()
    return np.cumsum(changes)


def unbroken(series: Points) -> bool:
    """Whether pairs cover every commit from the first point to the last."""
    covered = series.positions[1:] - series.spans[1:] <= series.positions[:-1]
    return bool((covered & np.isfinite(series.cells["change"][1:])).all())


def noise_band(series: Points) -> tuple[Table, Table]:
    """Where 95% of runs of unchanged code would fall, around the running level."""
    logs = logarithms(series.cells["value"])
    if np.isfinite(logs).sum() < 3:
        return logs * math.nan, logs * math.nan
    level = smoothed(logs)
    if len(logs) <= BAND_RUNS:
        noise: Any = sigma(logs[np.isfinite(logs)])
    else:
        jumps = sliding_window_view(np.nan_to_num(abs(np.diff(logs))), BAND_RUNS)
        typical = np.sort(jumps[:: BAND_RUNS // 4])[:, BAND_RUNS * 3 // 4] / 1.63
        centres = np.arange(len(typical)) * (BAND_RUNS // 4) + BAND_RUNS / 2
        noise = np.hypot(np.interp(np.arange(len(logs)), centres, typical), TINY)
    return np.exp(level - 2 * noise), np.exp(level + 2 * noise)
