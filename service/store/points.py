"""Reading history: tracks, their series, and tables of points."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sqlalchemy import ColumnElement, Connection, Select, func, select, tuple_
from sqlalchemy.orm import Session

from service.analysis.environment import Environment
from service.analysis.series import CELL, MISSING, Integers, Points, interleave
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
FEW, LONG = 500, 1000  # runs
MOST_REMEMBERED = 16  # tracks
_REMEMBERED: WeakKeyDictionary[object, dict[int, tuple[int | None, Points]]] = WeakKeyDictionary()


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
    ours = StoredRun.track_id == track_id, StoredRun.position.is_not(None), *where
    if where or (last is not None and last < LONG):
        runs = _runs(session.connection(), ours, last)
    else:
        revision = session.scalar(select(Track.revision).filter_by(id=track_id))
        runs = _all_runs(session, track_id, revision).rows(slice(-last if last else 0, None))
    cells = np.full((len(runs), len(series)), MISSING)
    if len(runs) and slots:
        wanted = [*slots, *former]
        since = (int(runs.positions[0]), int(runs.runs[0])) <= ORDER
        # For a few runs, Postgres would plan the subquery as a scan of every block.
        chosen = runs.runs.tolist() if len(runs) < FEW else select(StoredRun.id).where(*ours, since)
        found = _cells(session, chosen, runs.runs, np.array(wanted))
        cells[:, list(slots.values())] = found[:, : len(slots)]
        for place, column in enumerate(former.values(), len(slots)):
            gaps = np.isnan(cells["value"][:, column])
            cells[gaps, column] = found[gaps, place]
    return replace(runs, cells=cells)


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
    if not (ids := set(ids)):
        return {}
    stored = select(StoredEnvironment.id, StoredEnvironment.environment)
    return dict(session.execute(stored.where(StoredEnvironment.id.in_(ids))).all())


def _runs(connection: Connection, where: Iterable[ColumnElement[bool]], last: int | None) -> Points:
    newest = select(*COLUMNS).where(*where).order_by(StoredRun.position.desc(), StoredRun.id.desc())
    rows = connection.execute(newest.limit(last)).all()[::-1]
    columns = list(zip(*rows, strict=True)) or [()] * len(COLUMNS)
    arrays: Any = [*map(np.array, columns, COLUMNS.values()), np.empty((len(rows), 0), CELL)]
    return Points(*arrays)


def _all_runs(session: Session, track_id: int, revision: int | None) -> Points:
    """Every series of a track has the same runs, and they take longer to fetch than its values."""
    remembered = _REMEMBERED.setdefault(session.get_bind(), {})
    of_revision, runs = remembered.get(track_id, (None, None))
    if runs is None or of_revision != revision:
        ours = StoredRun.track_id == track_id, StoredRun.position.is_not(None)
        runs = _runs(session.connection(), ours, None)
        if len(remembered) >= MOST_REMEMBERED:
            remembered.clear()
        remembered[track_id] = revision, runs
    return runs


def _cells(
    session: Session, chosen: Select[int] | list[int], run_ids: Integers, slots: Integers
) -> Any:
    """A table of runs by slots. Of each block it fetches only the part that holds some."""
    numbers, first = np.unique(slots // BLOCK), int((slots % BLOCK).min())
    width = int((slots % BLOCK).max()) - first + 1
    start, size = first * CELL.itemsize + 1, width * CELL.itemsize
    stored = select(Block.run_id, Block.number, func.substr(Block.cells, start, size))
    stored = stored.where(Block.run_id.in_(chosen), Block.number.in_(numbers.tolist()))
    table = np.full((len(run_ids), len(numbers), width), MISSING)
    with session.connection().execute(stored) as result:
        rows = result.cursor.fetchall()  # wrapping 10,000 rows takes as long as fetching them
    if rows:
        ids, blocks = (np.array([row[column] for row in rows]) for column in (0, 1))
        parts = np.frombuffer(b"".join([row[2] for row in rows]), CELL).reshape(-1, width)
        order = np.argsort(run_ids)
        places = order[np.searchsorted(run_ids, ids, sorter=order) % len(order)]
        known = run_ids[places] == ids  # else it was added between the two queries
        table[places[known], np.searchsorted(numbers, blocks[known])] = parts[known]
    return table[:, np.searchsorted(numbers, slots // BLOCK), slots % BLOCK - first]
