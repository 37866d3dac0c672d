"""The tables of the main branch's results, and how a run is added to them.

A run's values are packed in blocks, each series at a fixed slot. So adding a run writes a row or
two, a suite's recent past is a few rows, and one series is a slice of one block of each run.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import orjson
from sqlalchemy import Index, Insert, LargeBinary, UniqueConstraint, delete, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.analysis import units
from service.analysis.comparison import Z_95, Row, Verdict
from service.analysis.environment import Environment
from service.analysis.measurement import DEFAULT_THRESHOLD
from service.analysis.results import Result
from service.analysis.series import MISSING, checksum
from service.store.columns import NEVER_REUSE_IDS, Id, Packed, Table, owner
from service.store.database import insert

BLOCK = 64  # slots; Postgres keeps a row of this size in line and uncompressed
MAX_DEVICE = 200
VARIANT = " (extra="  # in the label that an import makes up for a variant


class Track(Table):
    """One job, with its matrix cell, on one kind of device."""

    __tablename__ = "tracks"
    __table_args__ = (UniqueConstraint("repository_id", "job", "device"), NEVER_REUSE_IDS)

    id: Mapped[Id]
    repository_id: Mapped[int] = owner("repositories")
    job: Mapped[str]  # its label
    device: Mapped[str]  # empty until a run names one, and continues it there
    imported: Mapped[bool]  # wholly
    revision: Mapped[int] = mapped_column(default=0)  # rises when its runs or their order change

    @property
    def retired(self) -> bool:
        """An imported variant that was given to no job, so no run can win its losses back."""
        return self.imported and VARIANT in self.job


class Series(Table):
    __tablename__ = "series"
    __table_args__ = (UniqueConstraint("track_id", "slot"), NEVER_REUSE_IDS)

    id: Mapped[Id]
    track_id: Mapped[int] = owner("tracks")
    slot: Mapped[int]
    name: Mapped[str]
    unit: Mapped[str]
    higher_is_better: Mapped[bool | None]
    threshold: Mapped[float]
    renamed_to: Mapped[int | None]  # the slot whose history an alias joins it to


class StoredEnvironment(Table):
    __tablename__ = "environments"

    id: Mapped[Id]
    digest: Mapped[str] = mapped_column(unique=True)
    environment: Mapped[Environment] = mapped_column(Packed(Environment))


class StoredRun(Table):
    __tablename__ = "runs"
    __table_args__ = (
        UniqueConstraint("track_id", "commit"),
        Index(None, "track_id", "position", "id"),
        Index(None, "track_id", "examined"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[Id]
    track_id: Mapped[int] = owner("tracks")
    commit: Mapped[str]
    # None once a force-push has taken it off the line. An imported commit that git does not
    # have shares the position of the last one that it has.
    position: Mapped[int | None]
    span: Mapped[int]
    committed_at: Mapped[float]
    environment_id: Mapped[int]
    job_id: Mapped[int | None]  # None if it was imported
    examined: Mapped[bool]  # for steps


class Block(Table):
    __tablename__ = "blocks"

    run_id: Mapped[int] = owner("runs", primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    cells: Mapped[bytes] = mapped_column(LargeBinary)


ADD_RUN, ADD_BLOCK = Insert(StoredRun).returning(StoredRun.id), Insert(Block)


@dataclass(frozen=True)
class Entry:
    """A run to add."""

    commit: str
    position: int
    committed_at: float
    results: Sequence[Result]
    environment: Environment
    job_id: int | None = None
    span: int = 0
    pairs: Mapping[str, Row] = field(default_factory=dict)


def find_track(session: Session, repository_id: int, job: str, device: str) -> Track | None:
    """The track that a run on this device belongs to."""
    ours = select(Track).filter_by(repository_id=repository_id, job=job)
    ours = ours.where(Track.device.in_([device[:MAX_DEVICE], ""]))
    return session.scalar(ours.order_by(Track.device.desc()).limit(1))


def hold_track(
    session: Session, repository_id: int, job: str, device: str, importing: bool = False
) -> Track:
    """Found or made, and locked: slots are given out by one writer at a time."""
    key = {"repository_id": repository_id, "job": job, "device": device[:MAX_DEVICE]}
    locked = select(Track).filter_by(**key).with_for_update(key_share=True)
    locked = locked.execution_options(populate_existing=True)
    if (track := session.scalar(locked)) is None:
        unnamed = update(Track).filter_by(**key | {"device": ""})
        if importing or not session.scalar(unnamed.values(key).returning(Track.id)):
            made = insert(session, Track).values(**key, imported=True)
            session.execute(made.on_conflict_do_nothing())
        track = session.scalars(locked).one()
    track.imported &= importing
    return track


def add(session: Session, track: Track, entries: Sequence[Entry]) -> int:
    """A job's run replaces an older one of its commit, and an import never does. Counts the new."""
    slots, added = _Slots(session, track), 0
    environment_ids: dict[bytes, int] = {}
    for entry in entries:
        same = select(StoredRun.id, StoredRun.job_id).filter_by(track_id=track.id)
        if older := session.execute(same.filter_by(commit=entry.commit)).first():
            if (entry.job_id or 0) <= (older.job_id or 0):
                continue
            session.execute(delete(StoredRun).filter_by(id=older.id))
        described = orjson.dumps(entry.environment, option=orjson.OPT_SORT_KEYS)
        if described not in environment_ids:
            environment_ids[described] = _environment_id(session, described, entry.environment)
        run = {
            "track_id": track.id,
            "commit": entry.commit,
            "position": entry.position,
            "span": entry.span,
            "committed_at": entry.committed_at,
            "environment_id": environment_ids[described],
            "job_id": entry.job_id,
            "examined": False,
        }
        connection = session.connection()
        run_id = connection.scalar(ADD_RUN, run)
        blocks = [{"run_id": run_id, "number": n, "cells": data} for n, data in slots.pack(entry)]
        if blocks:
            connection.execute(ADD_BLOCK, blocks)
        added += 1
    slots.save()
    track.revision += added
    return added


class _Slots:
    """A track's series by name. A unit of another kind is another metric, so another series."""

    def __init__(self, session: Session, track: Track) -> None:
        self.session, self.track = session, track
        columns = Series.name, Series.unit, Series.slot, Series.higher_is_better, Series.threshold
        self.units: dict[str, dict[str, int]] = {}
        self.settings: dict[int, tuple[bool | None, float]] = {}
        for name, unit, slot, direction, threshold in session.execute(
            select(*columns).filter_by(track_id=track.id)
        ):
            self.units.setdefault(name, {})[unit] = slot
            self.settings[slot] = direction, threshold
        self.stored = dict(self.settings)

    def pack(self, entry: Entry) -> list[tuple[int, bytes]]:
        cells = {}
        for result in entry.results:
            if result.value is not None:
                slot, factor = self._slot(result, imported=entry.job_id is None)
                change, error, moved = _pair(entry.pairs.get(result.name))
                cells[slot] = (
                    result.value * factor,
                    change,
                    error,
                    checksum(result.definition),
                    moved,
                )
        table = np.full((len(self.settings) // BLOCK + 1, BLOCK), MISSING)
        table.reshape(-1)[list(cells)] = list(cells.values())
        return [(number, table[number].tobytes()) for number in {slot // BLOCK for slot in cells}]

    def save(self) -> None:
        new = []
        for name, by_unit in self.units.items():
            for unit, slot in by_unit.items():
                if self.settings[slot] == self.stored.get(slot):
                    continue
                values = dict(
                    zip(("higher_is_better", "threshold"), self.settings[slot], strict=True)
                )
                key = {"track_id": self.track.id, "slot": slot}
                if slot in self.stored:
                    self.session.execute(update(Series).filter_by(**key).values(values))
                else:
                    new.append({**key, **values, "name": name, "unit": unit})
        if new:
            self.session.execute(insert(self.session, Series), new)

    def _slot(self, result: Result, imported: bool) -> tuple[int, float]:
        by_unit = self.units.setdefault(result.name, {})
        settings = result.higher_is_better, result.threshold or DEFAULT_THRESHOLD
        for unit, slot in by_unit.items():
            if factor := units.factor(result.unit, unit):
                if not imported and result.higher_is_better is not None:
                    self.settings[slot] = settings
                return slot, factor
        slot = by_unit[result.unit] = len(self.settings)
        self.settings[slot] = settings
        return slot, 1


def _pair(row: Row | None) -> tuple[float, float, int]:
    if row is None:
        return math.nan, math.nan, 0
    moved = {Verdict.REGRESSED: 1, Verdict.IMPROVED: -1}.get(row.verdict, 0)
    moved *= -1 if row.higher_is_better else 1
    if not (row.ratio and row.low and row.high):
        return math.nan, math.nan, moved
    return math.log(row.ratio), math.log(row.high / row.low) / (2 * Z_95), moved


def _environment_id(session: Session, described: bytes, environment: Environment) -> int:
    digest = hashlib.sha256(described).hexdigest()
    found = select(StoredEnvironment.id).filter_by(digest=digest)
    if known := session.scalar(found):
        return known
    made = insert(session, StoredEnvironment).values(digest=digest, environment=environment)
    session.execute(made.on_conflict_do_nothing())
    return session.scalars(found).one()
