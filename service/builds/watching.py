"""Finds what no webhook brought: by polling, or by asking GitHub to deliver again."""

import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime

from sqlalchemy import select, update

from service.builds import inbox
from service.builds.context import Context
from service.github import polling
from service.github.events import Delivery, Push
from service.store import state, tasks
from service.store.repositories import Repo

RECOVERY_SECONDS = 600  # between looks at a repository that has a webhook
REDELIVERY_OVERLAP = 3600
REDELIVERY_LIMIT = 3 * 24 * 3600  # GitHub's


def begin(context: Context) -> None:
    """At start-up, everything is looked at once."""
    with context.database.write() as session:
        tasks.request(session, "redeliver", "")
        for repository_id in session.scalars(select(Repo.id)).all():
            tasks.request(session, "watch", repository_id, repository_id)
            tasks.request(session, "facts", repository_id, repository_id)


def watch(context: Context, key: str) -> float | None:
    repo = context.repo(int(key))
    if not (repo.on_github or repo.poll):
        return None
    look(context, repo)
    return context.settings.poll_seconds if repo.poll else RECOVERY_SECONDS


def look(context: Context, repo: Repo) -> None:
    """Stores what has happened since the last look. The first one finds nothing."""
    name = "github-cursor" if repo.on_github else "refs"
    with context.database.read() as session:
        cursor = state.recall(session, name, repo.id)
    if repo.on_github:
        found, new = polling.poll(context.remote(repo), cursor)
    else:
        found, new = _moved_refs(context, repo, cursor)
    if new != cursor:
        with context.database.write() as session:
            inbox.store(session, repo, found)
            state.remember(session, name, new, repo.id)


def refresh_facts(context: Context, key: str) -> float:
    """A repository can turn private, or change its name or main branch, with no event to say so."""
    repo = context.repo(int(key))
    if repo.on_github:
        described = context.remote(repo).describe()
        _update(context, repo, private=described.private)  # first, whatever else may fail
        if (name := described.full_name).lower() != repo.folded_name:
            # The URL too: anyone may claim the old name, and with it the old URL.
            old = context.mirror(repo.url).path
            repo.url, repo.name = described.clone_url, name
            _update(context, repo, name=name, folded_name=name.lower(), url=repo.url)
            with suppress(OSError):  # it holds the built commits that force-pushes have dropped
                old.rename(context.mirror(repo.url).path)
            with context.database.write() as session:  # webhooks under the new name were refused
                tasks.request(session, "watch", repo.id, repo.id)
        if not context.fetch(repo).find(repo.main_ref):
            _update(context, repo, main_branch=described.default_branch)
    with context.database.write() as session:
        tasks.request(session, "schedules", repo.id, repo.id)
    return RECOVERY_SECONDS


def redeliver(context: Context, _: str) -> float:
    if app := context.github().app:
        now = time.time()
        with context.database.read() as session:
            last = state.recall(session, "redelivered") or 0
        since = max(last - REDELIVERY_OVERLAP, now - REDELIVERY_LIMIT)
        app.redeliver_missed(datetime.fromtimestamp(since, UTC))
        with context.database.write() as session:
            state.remember(session, "redelivered", now)
    return RECOVERY_SECONDS


def _update(context: Context, repo: Repo, **facts: object) -> None:
    with context.database.write() as session:
        session.execute(update(Repo).filter_by(id=repo.id).values(facts))


def _moved_refs(
    context: Context, repo: Repo, before: dict[str, str] | None
) -> tuple[list[Delivery], dict[str, str]]:
    listing = context.fetch(repo).text(
        "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags"
    )
    now = dict(line.split(" ") for line in listing.split("\n") if line)
    before = now if before is None else before
    moved = [
        Push(repository=repo.name, ref=ref, before=before.get(ref), sha=now.get(ref), sender=None)
        for ref in sorted(before | now)
        if before.get(ref) != now.get(ref)
    ]
    return [Delivery(id=uuid.uuid4().hex, events=[push]) for push in moved], now
