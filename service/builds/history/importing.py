"""Another tool's stored history becomes a job's own."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.builds.context import Context
from service.builds.history import examining, line
from service.errors import LockstepError
from service.formats.action_history import PastRun, alternating
from service.store import history, mainline, tasks
from service.store.history import VARIANT, Entry, StoredRun, Track
from service.store.repositories import Repo


@dataclass(frozen=True)
class Imported:
    runs: dict[str, tuple[int, int]]  # by job: how many were new, of how many
    not_in_git: int
    off_main: int  # left out
    superseded: int  # by a later entry for the same commit


def load(
    context: Context,
    repo: Repo,
    job: str,
    runs: Sequence[PastRun],
    variants: Mapping[str, str],
    device: str | None = None,
) -> Imported:
    """Variants that alternate would make noise of each other, so each gets a job of its own."""
    if unknown := variants.keys() - {run.variant for run in runs}:
        present = ", ".join(map(repr, dict.fromkeys(run.variant for run in runs if run.variant)))
        raise LockstepError(
            f"no entry is of the variant {min(unknown)!r}; there is {present or 'none'}"
        )
    apart = alternating(runs) - {runs[-1].variant}
    jobs = {variant: f"{job}{VARIANT}{variant or 'none'})" for variant in apart} | dict(variants)
    mirror = context.fetch(repo)
    line.follow(context, repo, mirror)
    commits = [run.commit for run in runs]
    checked = mirror.run(
        "cat-file", "--batch-check=%(objecttype)", stdin="\n".join(commits).encode()
    )
    in_git = dict(zip(commits, (kind == b"commit" for kind in checked.splitlines()), strict=True))

    with context.database.write() as session:
        places = mainline.among(session, repo.id, commits)
        entries: dict[str, dict[str, Entry]] = defaultdict(dict)
        tally: Counter[str] = Counter()
        position = -1
        for run in runs:
            place, label = places.get(run.commit), jobs.get(run.variant, job)
            if place is None and in_git[run.commit]:
                tally["off_main"] += 1
                continue
            position = place.position if place else position
            tally.update(not_in_git=place is None, superseded=run.commit in entries[label])
            environment = replace(run.run.environment, device=device or "")
            time = place.committed_at if place else run.time
            entries[label][run.commit] = Entry(
                run.commit, position, time, run.run.results, environment
            )
        counts, tracks = {}, []
        for label, by_commit in sorted(entries.items()):
            where = _device(session, repo, label) if device is None else device
            track = history.hold_track(session, repo.id, label, where, importing=True)
            counts[label] = history.add(session, track, list(by_commit.values())), len(by_commit)
            tasks.request(session, "examine", track.id, repo.id)  # in case this is stopped
            tracks.append(track)
    for track in tracks:
        examining.examine(context, str(track.id))
    return Imported(counts, tally["not_in_git"], tally["off_main"], tally["superseded"])


def _device(session: Session, repo: Repo, job: str) -> str:
    """That of an earlier import, or else of the job's latest run."""
    ours = (
        select(Track.device).join(StoredRun).where(Track.repository_id == repo.id, Track.job == job)
    )
    latest = ours.order_by(StoredRun.job_id.is_not(None), StoredRun.id.desc()).limit(1)
    return session.scalar(latest) or ""
