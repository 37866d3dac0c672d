"""Every stored result, one record each, written a piece at a time."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from service.analysis.series import Points
from service.reports.output import as_csv
from service.store import points
from service.store.database import Database
from service.store.history import Series, StoredRun, Track
from service.store.repositories import Repo

RECORDS_AT_ONCE = 50_000
ENVIRONMENT = ("driver", "toolkit", "interpreter")
COLUMNS = [
    *("repository", "job", "device", "benchmark", "unit", "higher_is_better"),
    *("commit", "position", "committed_at", "value", "paired_ratio", "paired_error", *ENVIRONMENT),
]


def export(
    database: Database, repos: Sequence[Repo], job: str | None, format: Literal["csv", "json"]
) -> Iterator[str]:
    frames = (frame for repo in repos for frame in _frames(database, repo, job) if len(frame))
    if format == "csv":
        yield ",".join(COLUMNS) + "\n"
        yield from (as_csv(frame, header=False) for frame in frames)
        return
    yield "["
    for index, frame in enumerate(frames):
        yield ",\n" * bool(index) + frame.to_json(orient="records", double_precision=15)[1:-1]
    yield "]\n"


def _frames(database: Database, repo: Repo, job: str | None) -> Iterator[pd.DataFrame]:
    """Holds no connection between two, so a slow reader costs nothing."""
    with database.read() as session:
        tracks = points.tracks(session, repo.id, job)
    for track in tracks:
        with database.read() as session:
            series = points.series_of(session, track.id)
            runs = points.read(session, track.id, []).runs.tolist()
        step = min(max(1, RECORDS_AT_ONCE // max(1, len(series))), 500)
        for start in range(0, len(runs), step):
            with database.read() as session:
                chosen = StoredRun.id.in_(runs[start : start + step])
                table = points.read(session, track.id, series, chosen)
                recorded = points.environments(session, table.environments.tolist())
            environments = [recorded[each] for each in table.environments.tolist()]
            of_runs = {name: [getattr(each, name) for each in environments] for name in ENVIRONMENT}
            yield _frame(repo, track, series, table, of_runs)


def _frame(
    repo: Repo, track: Track, series: list[Series], table: Points, of_runs: dict[str, list[str]]
) -> pd.DataFrame:
    run, column = np.nonzero(~np.isnan(table.cells["value"]))
    cells = table.cells[run, column]
    times = np.datetime_as_string(table.times.astype("datetime64[s]"), timezone="UTC")
    runs = pd.DataFrame(
        {"commit": table.commits, "position": table.positions, "committed_at": times, **of_runs}
    )
    names = pd.DataFrame(
        [(each.name, each.unit, each.higher_is_better) for each in series],
        columns=["benchmark", "unit", "higher_is_better"],
    )
    joined = pd.concat(
        [each.reset_index(drop=True) for each in (runs.take(run), names.take(column))], axis=1
    )
    return joined.assign(
        repository=repo.name,
        job=track.job,
        device=track.device,
        value=cells["value"],
        paired_ratio=np.exp(cells["change"].astype(float)).round(7),
        paired_error=cells["error"].astype(float).round(7),
    )[COLUMNS]
