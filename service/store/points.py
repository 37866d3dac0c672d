"""Reading history: tracks, their series, and tables of points."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, LargeBinary, func, select, tuple_
from sqlalchemy.orm import Session

from service.analysis.environment import Environment
from service.analysis.series import CELL, MISSING, Points, interleave
from service.store.history import BLOCK, Block, Series, StoredEnvironment, StoredRun, Track

ORDER = tuple_(StoredRun.position, StoredRun.id)
COLUMNS = {
    StoredRun.id: np.int64,
    StoredRun.commit: object,
    StoredRun.position: np.int64,
    StoredRun.span: np.int64,
    StoredRun.committed_at: float,
    StoredRun.environment_id: np.int64,
}


def tracks(session: Session, repository_id: int, job: str | None = None) -> list[Track]:
    ours = select(Track).filter_by(repository_id=repository_id).order_by(Track.job, Track.id)
    return list(session.scalars(ours if job is None else ours.filter_by(job=job)))


def series_of(session: Session, track_id: int) -> list[Series]:
    """Less those that an alias joins to another."""
    ours = select(Series).filter_by(track_id=track_id, renamed_to=None)
    return list(session.scalars(ours.order_by(Series.slot)))


def read(
    session: Session,
    track_id: int,
    series: Sequence[Series | None],
    *where: ColumnElement[bool],
    last: int | None = None,
) -> Points:
    """A column for each of `series`, over the runs that meet `where`, or the `last` of those."""
    slots = {each.slot: column for column, each in enumerate(series) if each}
    renamed = select(Series.slot, Series.renamed_to).filter_by(track_id=track_id)
    former = {
        slot: slots[new]
        for slot, new in session.execute(renamed.where(Series.renamed_to.is_not(None)))
        if new in slots
    }
    runs = (
        select(*COLUMNS)
        .where(StoredRun.track_id == track_id, StoredRun.position.is_not(None), *where)
        .order_by(StoredRun.position.desc(), StoredRun.id.desc())
        .limit(last)
    )
    wanted = sorted({*slots, *former})
    blocks = sorted({slot // BLOCK for slot in wanted})
    connection = session.connection()
    if len(blocks) == 1:  # one query then, and only the bytes that are needed
        first, width = wanted[0], wanted[-1] - wanted[0] + 1
        start, size = first % BLOCK * CELL.itemsize + 1, width * CELL.itemsize
        part = func.substr(Block.cells, start, size, type_=LargeBinary)
        its_block = (Block.run_id == StoredRun.id) & (Block.number == blocks[0])
        *columns, parts = _transposed(
            connection.execute(runs.add_columns(part).outerjoin(Block, its_block)), len(COLUMNS) + 1
        )
        gap = MISSING.tobytes() * width
        found = np.frombuffer(b"".join([each or gap for each in parts]), CELL).reshape(-1, width)
        places = {slot: slot - first for slot in wanted}
    else:
        columns = _transposed(connection.execute(runs), len(COLUMNS))
        found = _blocks(session, runs.with_only_columns(StoredRun.id), columns[0], blocks)
        starts = {number: place * BLOCK for place, number in enumerate(blocks)}
        places = {slot: starts[slot // BLOCK] + slot % BLOCK for slot in wanted}

    cells = np.full((len(found), len(series)), MISSING)
    cells[:, list(slots.values())] = found[:, [places[slot] for slot in slots]]
    for slot, column in former.items():
        gaps = np.isnan(cells["value"][:, column])
        cells[gaps, column] = found[gaps, places[slot]]
    arrays = [np.array(each, kind) for each, kind in zip(columns, COLUMNS.values(), strict=True)]
    return Points(*arrays, cells)  # type: ignore[call-arg]


def on_every_device(
    session: Session,
    track: Track,
    series: Sequence[Series],
    own: Points,
    *where: ColumnElement[bool],
) -> Points:
    """`own` with the commits that the job measured only on other devices."""
    tables = [own]
    for other in tracks(session, track.repository_id, track.job):
        if other.id != track.id:
            theirs = {(each.name, each.unit): each for each in series_of(session, other.id)}
            matching = [theirs.get((each.name, each.unit)) for each in series]
            tables.append(read(session, other.id, matching, *where))
    return interleave(tables)


def environments(session: Session, ids: Iterable[int]) -> dict[int, Environment]:
    stored = select(StoredEnvironment.id, StoredEnvironment.environment)
    return dict(session.execute(stored.where(StoredEnvironment.id.in_(set(ids)))).tuples().all())


def _transposed(result: Any, width: int) -> list[Sequence[Any]]:
    """The columns, oldest run first."""
    return list(zip(*result.all()[::-1], strict=True)) or [()] * width


def _blocks(session: Session, runs: Any, run_ids: Sequence[int], numbers: list[int]) -> Any:
    rows = {run_id: row for row, run_id in enumerate(run_ids)}
    places = {number: place for place, number in enumerate(numbers)}
    found = np.full((len(rows), len(numbers), BLOCK), MISSING)
    raw = found.view(np.uint8)
    stored = select(Block.run_id, Block.number, Block.cells)
    stored = stored.where(Block.run_id.in_(runs), Block.number.in_(numbers))
    for run_id, number, cells in session.connection().execute(stored):
        if run_id in rows:  # else it was added between the two queries
            raw[rows[run_id], places[number]] = np.frombuffer(cells, np.uint8)
    return found.reshape(len(rows), len(numbers) * BLOCK)
