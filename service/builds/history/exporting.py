"""The main branch's results, or every build's samples, written a piece at a time."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from sqlalchemy import select

from service.analysis.measurement import Measurement
from service.analysis.results import Run
from service.analysis.series import Points
from service.reports.output import as_csv
from service.store import points
from service.store.builds import Build, Job, StoredMeasurement
from service.store.database import Database
from service.store.history import Series, StoredRun, Track
from service.store.repositories import Repo
from service.store.uploads import Upload

RECORDS_AT_ONCE = 50_000
ENVIRONMENT = ("driver", "toolkit", "interpreter")
COLUMNS = [
    *("repository", "job", "device", "benchmark", "unit", "higher_is_better"),
    *("commit", "position", "committed_at", "value", "paired_ratio", "paired_error", *ENVIRONMENT),
]
OF_JOB = ["repository", "build", "branch", "pull_request", "job", "job_id"]
OF_SAMPLE = ["device", "benchmark", "unit", "side", "commit", "generation", "value"]


def export(
    database: Database,
    repos: Sequence[Repo],
    job: str | None,
    format: Literal["csv", "json"],
    samples: bool,
) -> Iterator[str]:
    columns, read = (OF_JOB + OF_SAMPLE, _sample_frames) if samples else (COLUMNS, _frames)
    frames = (frame for repo in repos for frame in read(database, repo, job) if len(frame))
    if format == "csv":
        yield ",".join(columns) + "\n"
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


def _sample_frames(database: Database, repo: Repo, label: str | None) -> Iterator[pd.DataFrame]:
    """One for each job that measured, on any branch."""
    measured = Job.id.in_(select(StoredMeasurement.job_id))
    uploaded = Job.id.in_(select(Upload.job_id).where(Upload.run.is_not(None)))
    ours = select(Job.id).where(Job.repository_id == repo.id, measured | uploaded)
    with database.read() as session:
        ids = session.scalars(ours.filter_by(label=label) if label else ours).all()
    for job_id in sorted(ids):
        with database.read() as session:
            job = session.get_one(Job, job_id)
            build = session.get_one(Build, job.build_id)
            stored = session.get(StoredMeasurement, job_id)
            run = session.scalar(select(Upload.run).filter_by(job_id=job_id))
        rows = _paired(job, stored.measurement) if stored else _uploaded(job, run or Run([]))
        of_job = repo.name, build.id, build.branch, build.pull_request, job.label, job.id
        yield pd.DataFrame([(*of_job, *row) for row in rows], columns=OF_JOB + OF_SAMPLE)


def _paired(job: Job, measurement: Measurement) -> Iterator[tuple[object, ...]]:
    device = measurement.head.device
    for row in measurement.benchmarks:
        for number, generation in enumerate(row.generations):
            for side, commit in ("base", job.base), ("head", job.commit):
                for value in getattr(generation, side):
                    yield device, row.name, row.unit, side, commit, number, value


def _uploaded(job: Job, run: Run) -> Iterator[tuple[object, ...]]:
    """A result with no samples gives its value."""
    for row in run.results:
        for value in row.samples or ([] if row.value is None else [row.value]):
            yield run.environment.device, row.name, row.unit, "head", job.commit, None, value
