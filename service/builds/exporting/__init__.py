"""What the server knows, as flat tables that are written a piece at a time.

No reader of a table holds a connection between two records, so a slow client costs nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import orjson
from sqlalchemy import select

from service.builds.context import Context
from service.builds.exporting import builds, history
from service.errors import LockstepError
from service.protocol.export import ExportFormat, ExportTable
from service.reports.spreadsheet import as_csv
from service.store.builds import Job
from service.store.history import Track
from service.store.repositories import Repo

RECORDS_AT_ONCE = 2000

Record = tuple[object, ...]
Reader = Callable[[Context, Repo, str | None], Iterator[Record]]

TABLES: dict[ExportTable, tuple[Sequence[str], Reader]] = {
    "history": (history.RESULT, history.results),
    "steps": (history.STEP, history.steps),
    "jobs": (builds.JOB, builds.jobs),
    "verdicts": (builds.VERDICT, builds.verdicts),
    "samples": (builds.SAMPLE, builds.samples),
    "tests": (builds.TEST, builds.tests),
    "coverage": (builds.COVERED_FILE, builds.coverage),
}


def export(
    context: Context,
    repos: Sequence[Repo],
    table: ExportTable,
    job: str | None,
    format: ExportFormat,
) -> Iterator[bytes]:
    """Refuses at once, before anything is written."""
    if job:
        _check_job(context, repos, table, job)
    columns, read = TABLES[table]
    records = (record for repo in repos for record in read(context, repo, job))
    pieces = iter(lambda: list(islice(records, RECORDS_AT_ONCE)), [])
    return (_csv if format == "csv" else _json)(columns, pieces)


def _check_job(context: Context, repos: Sequence[Repo], table: ExportTable, job: str) -> None:
    if table == "coverage":
        raise LockstepError("coverage is merged over a build's jobs, so it takes no job")
    label, rows = (Track.job, Track) if table in ("history", "steps") else (Job.label, Job)
    labels = select(label).where(rows.repository_id.in_([repo.id for repo in repos]))
    with context.database.read() as session:
        jobs = sorted(session.scalars(labels.distinct()))
    if job not in jobs:
        known = ", ".join(map(repr, jobs)) or "none"
        raise LockstepError(f"in the table {table}, no job is named {job!r}; there are: {known}")


def _csv(columns: Sequence[str], pieces: Iterator[list[Record]]) -> Iterator[bytes]:
    yield as_csv([columns]).encode()
    for piece in pieces:
        yield as_csv(piece).encode()


def _json(columns: Sequence[str], pieces: Iterator[list[Record]]) -> Iterator[bytes]:
    yield b"["
    for index, piece in enumerate(pieces):
        listed = orjson.dumps([dict(zip(columns, record, strict=True)) for record in piece])
        yield (b",\n" if index else b"") + listed[1:-1]
    yield b"]\n"
