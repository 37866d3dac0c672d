"""Looks for steps and drift in the runs that a track has gained."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from service.analysis import changepoints, steps
from service.analysis.environment import differences
from service.analysis.series import Points
from service.analysis.steps import Cause, Change
from service.builds import apart, planning
from service.builds.context import Context
from service.builds.history import alerting, bisecting, line
from service.reports.wording import change
from service.store import alerts, mainline, points
from service.store.alerts import Step
from service.store.database import locked
from service.store.history import BLOCK, Series, StoredRun, Track
from service.store.mainline import BATCH, Release
from service.words import some

CELLS_AT_ONCE = 2_000_000


def examine(context: Context, key: str) -> None:
    with context.database.read() as session:
        track = session.get(Track, int(key))
        waiting = select(StoredRun.id, StoredRun.position).filter_by(
            track_id=int(key), examined=False
        )
        new = {id: position for id, position in session.execute(waiting) if position is not None}
    if track is None or not new:
        return
    _follow_settings(context, track)
    # The libraries that segment a series would add a third to the server's memory, for good.
    with context.database.read() as session, apart.process() as call:
        search = _Search.over(session, track, set(new), min(new.values()))
        found = list(search.steps(partial(call, changepoints.segment)))
    with context.database.write() as session:
        locked(session, Track, track.id)
        if search.claim(session):  # else a run was replaced meanwhile, and asked for this again
            session.execute(delete(Step).where(Step.id.in_(search.outdated)))
            session.add_all(found)
            session.flush()
            code = [step for step in found if step.cause == Cause.CODE]
            alerting.raise_for(session, track, bisecting.take_on(session, track, code))
            alerting.reckon(session, found)
    _examine_drift(context, track)


def _follow_settings(context: Context, track: Track) -> None:
    """The main branch's tip says what the aliases and the releases are."""
    repo = context.repo(track.repository_id)
    with context.database.read() as session:
        tip = mainline.tip(session, repo.id)
    if tip is None:
        return
    mirror = context.mirror_with(repo, tip.commit)
    if config := planning.valid_config(mirror, tip.commit):
        line.follow_releases(context, repo, mirror, config.file.releases.tags)
        with context.database.write() as session:
            _join_renamed(session, track, config.file.aliases)


def _join_renamed(session: Session, track: Track, aliases: Mapping[str, str]) -> None:
    ours = select(Series).filter_by(track_id=track.id)
    if not aliases:
        ours = ours.where(Series.renamed_to.is_not(None))
    series = session.scalars(ours).all()
    slots = {(each.name, each.unit): each.slot for each in series}
    for each in series:
        name, slot, seen = each.name, None, {each.name}
        while name in aliases and aliases[name] not in seen:  # it may have been renamed twice
            seen.add(name := aliases[name])
            slot = slots.get((name, each.unit), slot)
        each.renamed_to = None if aliases.get(name) == each.name else slot


@dataclass
class _Search:
    session: Session
    track: Track
    new: set[int]
    start: int  # the position that the search reads from
    known: dict[int, set[int]]  # by slot, the runs at which the history has shown a step
    outdated: list[int]  # steps that a late run may have made wrong

    @classmethod
    def over(cls, session: Session, track: Track, new: set[int], first: int) -> "_Search":
        ours = StoredRun.track_id == track.id
        earlier = select(StoredRun.position).where(ours, StoredRun.position < first)
        window = earlier.order_by(StoredRun.position.desc()).limit(steps.STRIDE)
        start = [first, *session.scalars(window)][-1] or 0
        runs = points.read(session, track.id, [], StoredRun.position >= start).runs
        after_new = set(runs[1:][np.isin(runs[:-1], list(new))].tolist())
        search = cls(session, track, new, start, defaultdict(set), [])
        earlier_steps = alerts.steps(ours, StoredRun.position >= start, Step.cause != Cause.DRIFT)
        for step, series, _ in session.execute(earlier_steps.where(~Step.paired)):
            if step.run_id in after_new:
                search.outdated.append(step.id)
            else:
                slot = series.slot if series.renamed_to is None else series.renamed_to
                search.known[slot].add(step.run_id)
        return search

    def steps(self, segment: changepoints.Segment) -> Iterator[Step]:
        for group, table in _tables(self.session, self.track, self.start):
            for column, series in enumerate(group):
                one = table.column(column)
                paired = [
                    each for each in steps.paired_steps(one) if one.runs[each.index] in self.new
                ]
                others = steps.other_steps(one, series.threshold, self.known[series.slot], segment)
                for found in paired + others:
                    yield self._step(series, one, found)

    def claim(self, session: Session) -> bool:
        """Marks the new runs as examined, unless one has gone or been examined by another."""
        waiting = select(StoredRun.id).filter_by(track_id=self.track.id, examined=False)
        if not self.new <= set(session.scalars(waiting)):
            return False
        ids = list(self.new)
        for start in range(0, len(ids), BATCH):
            batch = StoredRun.id.in_(ids[start : start + BATCH])
            session.execute(update(StoredRun).where(batch).values(examined=True))
        return True

    def _step(self, series: Series, one: Points, found: Change) -> Step:
        at, position = found.index, int(one.positions[found.index])
        if found.paired:
            back = int(one.spans[at])
            base = self.session.get(
                mainline.MainCommit, (self.track.repository_id, position - back)
            )
            since = base.commit if base else ""
        else:
            since = one.commits[at - 1]
            in_git = mainline.among(
                self.session, self.track.repository_id, [since, one.commits[at]]
            )
            back = position - int(one.positions[at - 1]) if len(in_git) == 2 else 1
        detail = ""
        if found.cause is Cause.ENVIRONMENT:
            ids = one.environments[at - 1 : at + 1].tolist()
            recorded = points.environments(self.session, ids)
            moved = differences(*(recorded[each] for each in ids))
            detail = some([change(each) for each in moved]) or "nothing that was recorded changed"
        direction = series.higher_is_better
        return Step(
            series_id=series.id,
            run_id=int(one.runs[at]),
            cause=found.cause,
            paired=found.paired,
            since=since,
            commit=one.commits[at],
            unmeasured=back - 1,
            before=found.before,
            after=found.after,
            worse=None if direction is None else found.rose != direction,
            detail=detail,
        )


def _tables(session: Session, track: Track, start: int) -> Iterator[tuple[list[Series], Points]]:
    """Every series from a position on, as many at a time as fit in a bounded memory."""
    since = StoredRun.position >= start
    count = select(func.count()).where(StoredRun.track_id == track.id, since)
    width = max(BLOCK, CELLS_AT_ONCE // (session.scalar(count) or 1))
    series = points.series_of(session, track.id)
    for first in range(0, len(series), width):
        group = series[first : first + width]
        yield group, points.read(session, track.id, group, since)


def _examine_drift(context: Context, track: Track) -> None:
    with context.database.read() as session:
        newest = points.read(session, track.id, [], last=1)
        releases = mainline.releases(session, track.repository_id)
        release = next(
            (r for r in releases[::-1] if r.position <= newest.positions.max(initial=-1)), None
        )
        found = list(_drifts(session, track, release)) if release else []
    with context.database.write() as session:
        locked(session, Track, track.id)
        standing = alerts.steps(Track.id == track.id, Step.cause == Cause.DRIFT, ~Step.recovered)
        older = session.scalars(standing).all()
        for step in older:
            session.delete(step)
        if session.get(StoredRun, int(newest.runs.max(initial=0))):
            session.add_all(found)
            session.flush()
            alerting.raise_for(session, track, found)


def _drifts(session: Session, track: Track, release: Release) -> Iterator[Step]:
    siblings = select(Track.id).filter_by(repository_id=track.repository_id, job=track.job)
    ours = StoredRun.track_id.in_(siblings)
    at_release = select(func.max(StoredRun.position)).where(
        ours, StoredRun.position <= release.position
    )
    start = session.scalar(at_release)
    start = release.position if start is None else start
    stepped: dict[str, float] = defaultdict(float)
    since = alerts.steps(ours, StoredRun.position > start, Step.cause == Cause.CODE)
    for step, series, _ in session.execute(since):
        stepped[series.name] += math.log(step.ratio or 1)
    suite_size = session.scalars(select(func.count()).where(Series.track_id == track.id)).one()
    for group, own in _tables(session, track, start):
        table = points.on_every_device(session, track, group, own, StoredRun.position >= start)
        for column, series in enumerate(group):
            if series.higher_is_better is None or np.isnan(own.cells["value"][-1:, column]).all():
                continue
            worse = -1 if series.higher_is_better else 1
            one = table.column(column)
            if levels := steps.drift(
                one, series.threshold, stepped[series.name], worse, suite_size
            ):
                yield Step(
                    series_id=series.id,
                    run_id=int(own.runs[-1]),
                    cause=Cause.DRIFT,
                    paired=False,
                    since=release.commit,
                    commit=own.commits[-1],
                    unmeasured=0,
                    before=levels[0],
                    after=levels[1],
                    worse=True,
                    detail=release.tag,
                )
