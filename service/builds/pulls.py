"""Builds for pull requests."""

from datetime import datetime

from sqlalchemy.orm import Session

from service.builds import actions, planning, progress
from service.builds.context import Context, NotArrived
from service.github.events import PullRequest, PullRequestChanged
from service.store import state
from service.store.builds import Build, BuildState, Trigger, jobs, lock, newest_of_pull
from service.store.repositories import Repo

CLOSED = "The pull request was closed before the build ended."


def changed(context: Context, repo: Repo, event: PullRequestChanged) -> None:
    pull, name = event.pull, f"pull/{event.pull.number}"
    if pull.fork and event.pusher and _may_run_unasked(context, repo, event.pusher):
        actions.approve(context, repo, pull.head_sha, event.pusher)
    with context.database.read() as session:
        seen = state.recall(session, name, repo.id)
    mirror = context.fetch(repo, pull.ref)
    # Deliveries come late and out of order. Where this one may be old, GitHub is asked.
    old = seen and pull.updated_at <= datetime.fromisoformat(seen)
    if old or mirror.find(pull.ref) != pull.head_sha:
        pull = context.remote(repo).pull_request(pull.number)
    follow(context, repo, pull, event.sender or "")
    with context.database.write() as session:
        state.remember(session, name, pull.updated_at.isoformat(), repo.id)


def follow(context: Context, repo: Repo, pull: PullRequest, actor: str) -> None:
    """Makes the pull request's newest build the one that its present state calls for."""
    with context.database.write() as session:
        last = newest_of_pull(session, repo.id, pull.number)
        last = last and lock(session, last.id)
        if not pull.open:
            if last and last.state == BuildState.OPEN:
                progress.cancel(session, last, "the pull request was closed")
                last.note = CLOSED
            return
        same = last and (last.head, last.target) == (pull.head_sha, pull.base_branch)
        if last and same and last.note != CLOSED:
            if last.draft and not pull.draft:
                _release_held(session, last)
            return

    mirror = context.mirror(repo.url)
    target = mirror.find(f"refs/heads/{pull.base_branch}")
    if not mirror.find(pull.head_sha) or target is None:
        raise NotArrived(f"the repository does not have both sides of #{pull.number} yet")
    build = Build(
        key=f"pull/{pull.number}/after/{last.id if last else 0}",
        trigger=Trigger.PULL_REQUEST,
        branch=pull.head_branch,
        target=pull.base_branch,
        pull_request=pull.number,
        draft=pull.draft,
        head=pull.head_sha,
        actor=actor,
        trusted=not pull.fork,
    )
    planning.compare_with(mirror, build, target)
    planning.start(context, repo, build, needs_approval=pull.fork)


def _may_run_unasked(context: Context, repo: Repo, login: str) -> bool:
    listed = login.lower() in map(str.lower, repo.allowed_users)
    return listed or context.remote(repo).permission(login) == "write"


def _release_held(session: Session, build: Build) -> None:
    build.draft = False
    for job in jobs(session, build.id):
        if job.skip_cause == "draft":
            job.state, job.skip_cause, job.message = "waiting", None, ""
    progress.reopen(session, build)
