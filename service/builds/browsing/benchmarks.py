"""A track's benchmarks as a tree of names, each with its recent past."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import Session

from service.builds.browsing.regressions import LASTING, Listed
from service.store import alerts, mainline, points
from service.store.alerts import Alert, Step
from service.store.history import Series, StoredRun, Track

RECENT_RUNS = 60
LEVEL_RUNS = 5  # whose median is the level at either end of those
PAGE = 200
MOST_FOLDERS = 200  # at one depth
NUMBER = re.compile(r"\d+")


@dataclass(frozen=True)
class Recent:
    series: Series
    values: list[float]  # NaN where a run has none
    latest: float | None  # None if the last run lacks it
    ratio: float | None  # its level now, to its level when those runs began
    clear: bool  # that ratio is past the threshold, and the two ends do not overlap
    alert: int | None  # an open one


@dataclass(frozen=True)
class Folder:
    path: str  # with a final slash
    count: int
    children: list["Folder"]


@dataclass(frozen=True)
class Listing:
    folders: list[Folder]
    total: int  # of names that match the search, in any folder
    found: int
    groups: dict[str, list[Recent]]  # one page of them, by folder


def tracks(session: Session, repository_id: int) -> list[Track]:
    """The one that was measured last comes first."""

    def recency(track: Track) -> tuple[int, float]:
        last = session.scalar(runs(StoredRun.track_id == track.id).limit(1))
        return (last.position or 0, last.committed_at) if last else (-1, 0)

    return sorted(points.tracks(session, repository_id), key=recency, reverse=True)


def runs(*where: ColumnElement[bool]) -> Select[StoredRun]:
    """Newest first."""
    ours = select(StoredRun).where(StoredRun.position.is_not(None), *where)
    return ours.order_by(StoredRun.position.desc(), StoredRun.id.desc())


def listing(session: Session, track: Track, search: str, under: str, page: int) -> Listing:
    named = select(Series.name, Series.id).filter_by(track_id=track.id, renamed_to=None)
    names: Sequence[tuple[str, int]] = session.connection().execute(named).all()
    for word in search.casefold().split():
        names = [each for each in names if word in each[0].casefold()]
    inside = sorted((each for each in names if each[0].startswith(under)), key=_place)
    ids = [id for _, id in inside[(page - 1) * PAGE : page * PAGE]]
    by_id = {each.id: each for each in session.scalars(select(Series).where(Series.id.in_(ids)))}
    groups = defaultdict(list)
    for each in recent(session, [by_id[id] for id in ids]):
        groups[each.series.name[: each.series.name.rfind("/") + 1]].append(each)
    return Listing(
        _folders([name for name, _ in names], "", under), len(names), len(inside), groups
    )


def recent(session: Session, series: Sequence[Series]) -> list[Recent]:
    """They must be of one track."""
    if not series:
        return []
    table = points.read(session, series[0].track_id, series, last=RECENT_RUNS).cells["value"]
    losses = alerts.steps(Series.id.in_([each.id for each in series]), LASTING)
    losses = losses.join(Alert, Alert.id == Step.alert_id).where(Alert.dismissed_by.is_(None))
    opened = dict(session.execute(losses.with_only_columns(Step.series_id, Alert.id)).all())
    found = []
    for each, values in zip(series, table.T.tolist(), strict=True):
        present = [value for value in values if value == value]
        ends = min(LEVEL_RUNS, len(present) // 2)
        first, last = (present[:ends], present[-ends:]) if ends else ([0], [0])
        then, now = statistics.median(first), statistics.median(last)
        apart = max(first) < min(last) or max(last) < min(first)
        latest = values[-1] if present and values[-1] == values[-1] else None
        ratio = now / then if now > 0 and then > 0 else None
        clear = bool(ratio and apart and abs(ratio - 1) > each.threshold)
        found.append(Recent(each, values, latest, ratio, clear, opened.get(each.id)))
    return found


def around(session: Session, listed: Iterable[Listed]) -> dict[int, list[float]]:
    """By step, its series' values before and after it, with the step's in the middle."""
    groups: dict[int, list[tuple[Step, Series]]] = defaultdict(list)
    for step, series, _ in (moved for each in listed for moved in each.moved):
        groups[step.run_id].append((step, series))
    found: dict[int, list[float]] = {}
    half = RECENT_RUNS // 2
    for run_id, group in groups.items():
        run = session.get_one(StoredRun, run_id)
        later = runs(StoredRun.track_id == run.track_id, (run.position, run.id) <= points.ORDER)
        oldest_first = later.order_by(None).order_by(StoredRun.position, StoredRun.id)
        places = oldest_first.with_only_columns(StoredRun.position, StoredRun.id)
        after = session.execute(places.limit(half)).all()
        distinct = list({series.id: series for _, series in group}.values())
        until = tuple(after[-1]) >= points.ORDER
        read = points.read(session, run.track_id, distinct, until, last=half + len(after))
        gaps = half + len(after) - len(read), half - len(after)
        table = np.pad(read.cells["value"], [gaps, (0, 0)], constant_values=np.nan)
        columns = dict(zip(distinct, table.T.tolist(), strict=True))
        found |= {step.id: columns[series] for step, series in group}
    return found


def named(session: Session, repository_id: int, name: str) -> list[tuple[Series, Track]]:
    """One benchmark in every job, and on every card."""
    ours = select(Series, Track).join(Track).where(Track.repository_id == repository_id)
    ours = ours.where(Series.name == name, Series.renamed_to.is_(None))
    return list(session.execute(ours.order_by(Track.job, Track.id)))


def subjects(session: Session, repository_id: int, commits: Iterable[str]) -> dict[str, str]:
    found = mainline.among(session, repository_id, list(set(commits)))
    return {commit: each.subject for commit, each in found.items()}


def _place(entry: tuple[str, int]) -> tuple[str, str]:
    """A folder's own rows stay together, and 64 comes before 512."""
    folder, _, leaf = NUMBER.sub(lambda run: run[0].zfill(12), entry[0].casefold()).rpartition("/")
    return folder, leaf


def _folders(names: list[str], parent: str, under: str) -> list[Folder]:
    """Only those on the way to `under` are opened."""
    ends = ((name, name.find("/", len(parent))) for name in names if name.startswith(parent))
    counts = Counter(name[: end + 1] for name, end in ends if end >= 0)
    return [
        Folder(path, counts[path], _folders(names, path, under) if under.startswith(path) else [])
        for path in sorted(counts, key=lambda path: _place((path, 0)))[:MOST_FOLDERS]
    ]
