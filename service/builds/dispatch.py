"""Matches queued jobs with the runners that are asking for one."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy.orm import Session

from service.builds import gaps, progress
from service.builds.context import Context, without_credentials
from service.github.errors import GitHubError
from service.pipeline.tags import satisfies
from service.protocol.runner import Lease, Source
from service.store import queue, repositories
from service.store.builds import Build, Job
from service.store.database import Unavailable
from service.store.queue import Line, Runner
from service.store.repositories import Repo
from service.store.tokens import Token

GIT_PATH = "/api/attempt/git"
STARTED_DELAY = 2  # seconds: jobs that start together cost GitHub one update


def suits(runner: Runner, line: Line) -> bool:
    """Whether the runner could take the line's jobs, were it idle."""
    offer, demand = runner.offer, line.demand
    return (
        runner.repository_id in (None, line.repository_id)
        and not offer.fault
        and (demand.trusted or offer.sandboxed)
        and (demand.gpus or 0) <= offer.gpus
        and satisfies(offer.tags, demand.tags)
    )


def assign(context: Context, asking: Sequence[Runner]) -> tuple[Runner, Lease] | None:
    """Leases the first job in the order of service that one of them can start."""
    while True:
        with context.database.read() as session:
            match = _match(queue.lines(session), asking)
        if match is None:
            return None
        runner, line = match
        with context.database.write() as session:
            if session.get(Token, runner.token_id) is None:  # revoked while it waited
                asking = [each for each in asking if each is not runner]
                continue
            seconds = context.settings.lease_seconds
            if leased := queue.lease(session, line.first_job, runner.name, seconds):
                return runner, _describe(session, *leased, seconds)


def with_clone_token(context: Context, lease: Lease) -> Lease:
    """Apart from `assign`, which must never wait for GitHub."""
    # The job is already leased, so the reply must go. Only a private submodule needs the token.
    with suppress(GitHubError, Unavailable):
        with context.database.read() as session:
            repo = repositories.named(session, lease.head.repository)
        if lease.trusted and repo.on_github:
            return lease.model_copy(update={"clone_token": context.remote(repo).clone_token()})
    return lease


def _match(lines: list[Line], asking: Sequence[Runner]) -> tuple[Runner, Line] | None:
    draining = set()  # kept for an earlier job that needs more cards than are free
    for line in lines:
        for runner in asking:
            if runner.name in line.demand.avoid or not suits(runner, line):
                continue
            offer = runner.offer
            gpus = min(1, offer.gpus) if line.demand.gpus is None else line.demand.gpus
            if gpus > offer.free_gpus:
                draining.add(runner)
            elif not gpus or runner not in draining:
                return runner, line
    return None


def _describe(session: Session, job: Job, token: str, seconds: float) -> Lease:
    build, repo = session.get_one(Build, job.build_id), session.get_one(Repo, job.repository_id)
    gaps.close(session, build, job)
    progress.changed(session, build, STARTED_DELAY)
    secrets = repositories.secrets(session, repo.id) if job.trusted and job.spec.secrets else {}
    origin = without_credentials(repo.url)
    head = Source(repository=repo.name, url=f"{GIT_PATH}/head", origin=origin, commit=job.commit)
    return Lease(
        token=token,
        build=build.id,
        job=job.id,
        attempt=job.attempt,
        spec=job.spec,
        head=head,
        base=head.model_copy(update={"commit": job.base}) if job.base else None,
        downstream=job.downstream
        and job.downstream.model_copy(update={"url": f"{GIT_PATH}/downstream"}),
        branch=build.branch,
        pull_request=build.pull_request,
        trusted=job.trusted,
        secrets={name: secrets[name] for name in job.spec.secrets if name in secrets},
        pins=job.pins,
        fresh=job.fresh,
        heartbeat_seconds=min(5, seconds / 6),
    )
