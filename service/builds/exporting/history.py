"""The main branch's results and steps, as records."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from service.analysis.environment import Environment
from service.analysis.series import Points
from service.builds.context import Context
from service.store import alerts, points
from service.store.alerts import Alert, Step
from service.store.history import Series, StoredRun, Track
from service.store.repositories import Repo
from service.words import moment

CELLS_AT_ONCE, MOST_RUNS_AT_ONCE = 50_000, 500
OF_SERIES = ("repository", "job", "device", "benchmark", "unit", "higher_is_better")
OF_RUN = ("commit", "position", "committed_at", "driver", "toolkit", "interpreter")
RESULT = (*OF_SERIES, *OF_RUN, "value", "paired_ratio", "paired_error")
OF_STEP = (
    *("since", "commit", "unmeasured", "cause", "paired"),
    *("before", "after", "ratio", "worse", "recovered", "detail"),
)
STEP = (*OF_SERIES, *OF_STEP, "alert", "pull_request", "dismissed_by")


def results(context: Context, repo: Repo, job: str | None) -> Iterator[tuple[object, ...]]:
    with context.database.read() as session:
        tracks = points.tracks(session, repo.id, job)
    for track in tracks:
        with context.database.read() as session:
            series = points.series_of(session, track.id)
            runs = points.read(session, track.id, []).runs.tolist()
        names = [_of_series(repo, track, each) for each in series]
        count = min(max(1, CELLS_AT_ONCE // max(1, len(series))), MOST_RUNS_AT_ONCE)
        for start in range(0, len(runs), count):
            with context.database.read() as session:
                chosen = StoredRun.id.in_(runs[start : start + count])
                table = points.read(session, track.id, series, chosen)
                recorded = points.environments(session, table.environments.tolist())
            yield from _results(names, table, recorded)


def steps(context: Context, repo: Repo, job: str | None) -> Iterator[tuple[object, ...]]:
    ours = alerts.steps(Track.repository_id == repo.id, *([Track.job == job] if job else []))
    told = ours.add_columns(Alert.id, Alert.pull_request, Alert.dismissed_by)
    with context.database.read() as session:
        rows = session.execute(told.outerjoin(Alert, Alert.id == Step.alert_id)).all()
    for step, series, track, *alert in rows:
        yield *_of_series(repo, track, series), *(getattr(step, name) for name in OF_STEP), *alert


def _of_series(repo: Repo, track: Track, series: Series) -> tuple[object, ...]:
    return repo.name, track.job, track.device, series.name, series.unit, series.higher_is_better


def _results(
    names: Sequence[tuple[object, ...]], table: Points, recorded: Mapping[int, Environment]
) -> Iterator[tuple[object, ...]]:
    environments = map(recorded.__getitem__, table.environments.tolist())
    runs = [
        (commit, position, moment(time), ran_on.driver, ran_on.toolkit, ran_on.interpreter)
        for commit, position, time, ran_on in zip(
            table.commits, table.positions.tolist(), table.times.tolist(), environments, strict=True
        )
    ]
    rows, columns = np.nonzero(~np.isnan(table.cells["value"]))
    cells = table.cells[rows, columns]
    ratios, errors = _rounded(np.exp(cells["change"].astype(float))), _rounded(cells["error"])
    figures = zip(cells["value"].tolist(), ratios, errors, strict=True)
    for row, column, own in zip(rows.tolist(), columns.tolist(), figures, strict=True):
        yield names[column] + runs[row] + own


def _rounded(stored: NDArray[np.floating]) -> list[float | None]:
    """To the digits that single precision holds. None where the run had no pair."""
    return [each if each == each else None for each in stored.astype(float).round(7).tolist()]
