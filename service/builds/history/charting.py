"""One series with all that explains it: its noise, steps, releases, environments and trend."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy.orm import Session

from service.analysis import series as analysis
from service.analysis.environment import Difference, differences
from service.analysis.expectation import Table
from service.analysis.series import Points
from service.store import alerts, mainline, points
from service.store.alerts import Step
from service.store.history import Series, StoredRun, Track
from service.store.mainline import Release
from service.store.repositories import NotFound

MOST_ENVIRONMENT_CHANGES = 200  # the latest


@dataclass(frozen=True)
class Chart:
    points: Points
    low: Table  # the noise band
    high: Table
    trend: Table  # against the first point; NaN throughout where no run was paired
    steps: list[Step]
    releases: list[Release]
    edits: list[int]  # points at which the benchmark's definition changed
    environment_changes: dict[int, list[Difference]]  # by point
    earlier: int | None  # the run to pass as `before` for the runs that were left out


def chart(
    session: Session, series: Series, last: int | None = None, before: int | None = None
) -> Chart:
    track, where = session.get_one(Track, series.track_id), []
    if before:
        if (run := session.get(StoredRun, before)) is None or run.track_id != track.id:
            raise NotFound(f"run {before} has been replaced; start from the first page again")
        where.append((run.position, run.id) > points.ORDER)
    table = points.read(session, track.id, [series], *where, last=last and last + 1)
    more = last is not None and len(table) > last
    table = table.rows(slice(1, None)) if more else table
    one = table.column(0)
    first, final = one.positions[[0, -1]].tolist() if len(one) else (0, -1)

    trend = np.full(len(one), np.nan)
    if np.isfinite(one.cells["change"]).any():
        shown = StoredRun.position.between(first, final)
        everywhere = points.on_every_device(session, track, [series], table, shown).column(0)
        logs = analysis.trend(everywhere)[np.isin(everywhere.runs, one.runs)]
        trend = np.exp(logs - logs[0])

    ids = one.environments
    changed = (1 + np.flatnonzero(np.diff(ids)))[-MOST_ENVIRONMENT_CHANGES:]
    recorded = points.environments(session, [*ids[changed].tolist(), *ids[changed - 1].tolist()])
    steps = alerts.steps_of(session, series)
    in_view = np.isin([step.run_id for step in steps], one.runs)
    return Chart(
        one,
        *analysis.noise_band(one),
        trend,
        [step for step, shown in zip(steps, in_view, strict=True) if shown],
        [
            r
            for r in mainline.releases(session, track.repository_id)
            if first <= r.position <= final
        ],
        analysis.edits(one),
        {i: differences(recorded[ids[i - 1]], recorded[ids[i]]) for i in changed.tolist()},
        int(table.runs[0]) if more else None,
    )
