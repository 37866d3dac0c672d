"""Keeps the stored copy of the main branch's first-parent line, and its releases, up with git."""

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from service.builds.context import Context
from service.git.mirror import Mirror
from service.pipeline.triggers import matches
from service.reports.text import one_line
from service.store import mainline
from service.store.database import insert, locked
from service.store.history import StoredRun, Track
from service.store.mainline import MainCommit, Release
from service.store.repositories import Repo

FARTHEST = 2000  # commits from a branch's tip back to the main branch


def locate(context: Context, repo: Repo, commit: str) -> MainCommit | None:
    """Fetches only if the commit is not yet known to be on the line."""
    with context.database.read() as session:
        if found := mainline.find(session, repo.id, commit):
            return found
    follow(context, repo, context.fetch(repo))
    with context.database.read() as session:
        return mainline.find(session, repo.id, commit)


def follow(context: Context, repo: Repo, mirror: Mirror) -> None:
    """`mirror` must just have been fetched: an older one would read as a force-push."""
    tip = mirror.find(repo.main_ref)
    while tip:
        with context.database.read() as session:
            if mainline.find(session, repo.id, tip):
                return
            last = mainline.tip(session, repo.id)
        known = [f"^{last.commit}"] if last and mirror.find(last.commit) else []
        new = _log(mirror, tip, *known)
        if last and known and new and new[0][1] == last.commit:
            start = last.position + 1
        else:  # the first look, or a force-push
            new, start = _log(mirror, tip) if known else new, 0
        with context.database.write() as session:
            locked(session, Repo, repo.id)
            now = mainline.tip(session, repo.id)
            if (now and now.commit) == (last and last.commit):
                _store(session, repo, start, new)
                return


def _log(mirror: Mirror, *revisions: str) -> list[tuple[str, str, float, str]]:
    """Each commit, its first parent, its time and its subject, oldest first."""
    options = "--first-parent", "--reverse", "--no-show-signature", "-z", "--format=%H %P%n%ct%n%s"
    commits = []
    for entry in mirror.text("log", *options, *revisions, "--").split("\0")[:-1]:
        names, time, subject = entry.split("\n", 2)
        commit, parent, *_ = names.split(" ")
        commits.append((commit, parent, float(time or 0), one_line(subject)))
    return commits


def _store(
    session: Session, repo: Repo, start: int, new: list[tuple[str, str, float, str]]
) -> None:
    ours = MainCommit.repository_id == repo.id
    runs = update(StoredRun).where(
        StoredRun.track_id.in_(select(Track.id).filter_by(repository_id=repo.id))
    )
    stored = select(MainCommit.commit).where(ours, MainCommit.position >= start)
    old = session.scalars(stored.order_by(MainCommit.position)).all()
    kept = next((i for i, each in enumerate(new) if old[i : i + 1] != [each[0]]), len(new))
    start, new = start + kept, new[kept:]
    tracks = update(Track).filter_by(repository_id=repo.id)
    session.execute(tracks.values(revision=Track.revision + 1))
    if len(old) > kept:  # their results are kept, and return if the commits do
        session.execute(delete(MainCommit).where(ours, MainCommit.position >= start))
        session.execute(delete(Release).filter_by(repository_id=repo.id))
        session.execute(runs.where(StoredRun.position >= start).values(position=None))
    rows = [
        {
            "position": position,
            "commit": commit,
            "parent": parent or None,
            "committed_at": time,
            "subject": subject,
        }
        for position, (commit, parent, time, subject) in enumerate(new, start)
    ]
    if rows:
        session.execute(insert(session, MainCommit).values(repository_id=repo.id), rows)
    its_place = select(MainCommit.position).where(ours, MainCommit.commit == StoredRun.commit)
    session.execute(runs.filter_by(position=None).values(position=its_place.scalar_subquery()))


def anchor(session: Session, repo: Repo, mirror: Mirror, commit: str) -> MainCommit | None:
    """The commit itself if it is on the line, or else where its branch left the line."""
    if found := mainline.find(session, repo.id, commit):
        return found
    ancestors = mirror.text("rev-list", "--first-parent", f"-{FARTHEST}", commit, "--").split()
    on_line = mainline.among(session, repo.id, ancestors).values()
    return max(on_line, key=lambda each: each.position, default=None)


def follow_releases(context: Context, repo: Repo, mirror: Mirror, patterns: list[str]) -> None:
    form = "--format=%(refname:strip=2) %(*objecttype)%(objecttype) %(*objectname) %(objectname)"
    listed = (line.split() for line in mirror.text("for-each-ref", form, "refs/tags").splitlines())
    tags = {
        tag: commit
        for tag, kind, commit, *_ in listed
        if kind.startswith("commit") and matches(tag, patterns)
    }
    with context.database.read() as session:
        stored = {each.tag: each.commit for each in mainline.releases(session, repo.id)}
        new = [
            {"tag": tag, "commit": commit, "position": place.position}
            for tag, commit in tags.items()
            if stored.get(tag) != commit and (place := anchor(session, repo, mirror, commit))
        ]
    gone = [tag for tag, commit in stored.items() if tags.get(tag) != commit]
    if new or gone:
        with context.database.write() as session:
            session.execute(
                delete(Release).filter_by(repository_id=repo.id).where(Release.tag.in_(gone))
            )
            if new:
                adding = insert(session, Release).values(repository_id=repo.id)
                session.execute(adding.on_conflict_do_nothing(), new)
