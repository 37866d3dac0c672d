"""Finds the commit of the other repository that a downstream job tests."""

import re
from contextlib import closing

from service.builds import progress
from service.builds.context import Context, in_own_history, keep, without_credentials
from service.builds.rules import Rules
from service.errors import LockstepError
from service.github.client import GitHub
from service.github.errors import Unavailable
from service.github.events import PullRequest, pull_ref
from service.github.payloads import REPOSITORY_NAME
from service.protocol.runner import Source
from service.store import repositories
from service.store.builds import Job, lock
from service.store.repositories import Repo


def resolve(context: Context, key: str) -> None:
    """A task, asked for only once the job is approved and ready to start."""
    with context.database.read() as session:
        job = session.get_one(Job, int(key))
    if job.state != "waiting" or job.downstream or not job.spec.downstream:
        return
    companion, named = Rules.of(job).companion, job.spec.downstream
    name = companion.repository if companion else named.repository
    source, foreign, problem = None, False, ""
    try:
        other = admitted(context, job, name)
        if companion:
            mirror = context.fetch(other, pull_ref(companion.number))
            pull = _pull_request(context, other, companion.number)
            commit = mirror.resolve(pull.head_sha)
            foreign = pull.fork or name.lower() != named.repository.lower()
        else:
            mirror = context.fetch(other)
            commit = mirror.resolve(named.ref)
            foreign = not in_own_history(mirror, commit)
        keep(mirror, commit)
        source = Source(
            repository=name, url="", origin=without_credentials(other.url), commit=commit
        )
    except Unavailable:
        raise
    except LockstepError as error:
        problem = f"cannot fetch {name}: {error}"

    with context.database.write() as session:
        build, job = lock(session, job.build_id), session.get_one(Job, job.id)
        if job.state != "waiting":
            return
        if source is None:
            progress.end(job, "infrastructure", problem)
        elif foreign:
            job.trusted, job.needs_approval = False, source.commit
        job.downstream = source
        progress.advance(session, build)


def admitted(context: Context, job: Job, name: str) -> Repo:
    """The repository to fetch, if this job may see it. `name` is a pull request author's text.

    Public repositories are open to all. Anything else needs the operator's word.
    """
    repo = context.repo(job.repository_id)
    with context.database.read() as session:
        added = repositories.find(session, name)
    if added and (added.id == repo.id or not added.private):
        return added
    allowed = name.lower() in map(str.lower, repo.allowed_sources)
    if added and allowed and job.trusted:
        return added
    if not added and re.fullmatch(REPOSITORY_NAME, name):
        site = context.github().site_url
        # It is fetched with a credential only if it is allowed, so only then can it be private.
        return Repo(name=name, url=f"{site}/{name}.git", on_github=allowed and job.trusted)
    if not added and name in repo.allowed_sources:
        return Repo(name=name, url=name, on_github=False)
    if allowed:
        raise LockstepError("untrusted code may not read a private repository")
    raise LockstepError(f"the operator must allow it: lockstep repo add {repo.name} --allow-source")


def _pull_request(context: Context, other: Repo, number: int) -> PullRequest:
    """Called once the fetch has shown that the job may see the repository."""
    if other.on_github or not context.github().app:
        return context.remote(other).pull_request(number)
    # The App is not installed there.
    with closing(GitHub(context.settings.github_url)) as anonymous:
        return anonymous.repository(other.name).pull_request(number)
