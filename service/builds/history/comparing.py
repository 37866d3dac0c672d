"""Any two measured commits of the main branch, by the best evidence that the history has."""

from dataclasses import replace

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from service.analysis import steps
from service.analysis.comparison import Comparison, Row
from service.analysis.environment import differences
from service.analysis.measurement import DEFAULT_THRESHOLD
from service.analysis.results import Run
from service.analysis.series import unbroken
from service.builds import reporting
from service.builds.context import Context
from service.builds.history.judging import Past, against, results_in
from service.errors import LockstepError
from service.store import points
from service.store.history import StoredRun, Track
from service.store.mainline import MainCommit, Release
from service.store.repositories import NotFound, Repo

LONGEST_CHAIN = 200  # commits; errors add up, so a longer one is no better than the values
CHAINED = "Each ratio is the product of the paired runs between the two commits."
GAPS = "Rows with a gap among those compare stored values."
UNPAIRED = "These commits were not paired, so a change in the machine reads as one in the code."


def compare(
    context: Context,
    repo: Repo,
    base: str,
    head: str,
    job: str | None = None,
    device: str | None = None,
) -> Comparison:
    """A commit is its SHA, a prefix of it, or a release's tag."""
    with context.database.read() as session:
        tracks = points.tracks(session, repo.id, job)
        olds, news = (_runs(session, repo, tracks, name) for name in (base, head))
        shared = {each.job for each in olds} & {each.job for each in news}
        if len(shared) != 1:
            choice = f"name one of {', '.join(sorted(shared))}" if shared else "none has"
            raise LockstepError(f"one job must have measured both commits: {choice}")
        pairs = [
            (old, new)
            for old in olds
            for new in news
            if old.job == new.job and device in (None, new.device)
        ]
        if not pairs:
            raise NotFound(f"{head} was not measured on {device!r}")
        old_track, new_track = min(pairs, key=lambda pair: pair[0] is not pair[1])
        old, new = olds[old_track], news[new_track]
        assert old.position is not None and new.position is not None
        distance = new.position - old.position
        its_pair = new.job_id if 0 < distance == new.span else None
        if its_pair and (paired := reporting.comparison(context.database, its_pair)):
            return paired

        series = points.series_of(session, new_track.id)
        theirs = series if old_track is new_track else points.series_of(session, old_track.id)
        past = Past.read(session, old_track.id, theirs, (old.position, old.id) >= points.ORDER)
        results = results_in(
            series, points.read(session, new_track.id, series, StoredRun.id == new.id), 0
        )
        [environment] = points.environments(session, [new.environment_id]).values()
        comparison = against(past, Run(results, environment), DEFAULT_THRESHOLD, {})
        if not (new.span and 0 < distance <= LONGEST_CHAIN):
            return replace(comparison, notes=[*comparison.notes, UNPAIRED])
        between = StoredRun.position.between(old.position, new.position)
        own = points.read(session, new_track.id, series, between)
        table = points.on_every_device(session, new_track, series, own, between)

    columns = {each.name: column for column, each in enumerate(series)}
    ends = ~np.isnan(table.cells["value"][[0, -1]]).any(axis=0)

    def chained(row: Row) -> Row | None:
        if row.name in columns and ends[columns[row.name]] and (row.ratio or row.edited):
            one = table.column(columns[row.name])
            return steps.chained_row(row, one, len(series)) if unbroken(one) else None
        return None

    better = [chained(row) for row in comparison.rows]
    left = any(row.ratio and not each for row, each in zip(comparison.rows, better, strict=True))
    if not any(better):
        return replace(comparison, notes=[*comparison.notes, UNPAIRED])
    return replace(
        comparison,
        rows=[each or row for row, each in zip(comparison.rows, better, strict=True)],
        differences=differences(past.environment, environment),
        notes=[f"{CHAINED} {GAPS}" if left else CHAINED],
    )


def _runs(session: Session, repo: Repo, tracks: list[Track], name: str) -> dict[Track, StoredRun]:
    by_id = {track.id: track for track in tracks}
    ours = select(StoredRun).where(StoredRun.track_id.in_(by_id), StoredRun.position.is_not(None))
    found = session.scalars(ours.filter_by(commit=name.lower())).all()
    if not found and (release := session.get(Release, (repo.id, name))):
        place = session.get_one(MainCommit, (repo.id, release.position))
        found = session.scalars(ours.filter_by(commit=place.commit)).all()
    elif not found and len(name) >= 4:
        starts = StoredRun.commit.startswith(name.lower(), autoescape=True)
        found = session.scalars(ours.where(starts)).all()
    if not found:
        raise NotFound(f"the main branch's history has no results for {name!r}")
    if len({run.commit for run in found}) > 1:
        raise LockstepError(f"several commits start with {name!r}")
    return {by_id[run.track_id]: run for run in found}
