"""`/lockstep` comments and the re-run button, for people with write permission."""

from contextlib import suppress

from sqlalchemy import select

from service.builds import actions, pulls
from service.builds.context import Context, NotArrived
from service.errors import LockstepError
from service.git.repository import COMMIT, GitError
from service.github.commands import USAGE
from service.github.errors import GitHubError
from service.github.events import Command, Rerun
from service.reports.text import markdown
from service.store.builds import Build, Job, Trigger, newest_of_pull
from service.store.database import Unavailable
from service.store.repositories import Repo

CLOCK_SLACK = 5  # seconds by which GitHub's time for a comment may lag ours


def obey(context: Context, repo: Repo, command: Command) -> None:
    remote = context.remote(repo)
    if remote.permission(command.sender) != "write":
        with suppress(GitHubError):  # no reply: strangers must not be able to make us write
            remote.react(command.comment_id, "-1")
        return
    if command.verb == "help":
        remote.reply(command.number, command.comment_id, USAGE)
        return
    try:
        _carry_out(context, repo, command)
    except (GitError, GitHubError, NotArrived, Unavailable):
        raise
    except LockstepError as error:
        remote.reply(command.number, command.comment_id, f"Not done: {markdown(str(error), 1000)}")
    else:
        with suppress(GitHubError):  # a retry would do the work twice
            remote.react(command.comment_id, "+1")


def rerun_check(context: Context, repo: Repo, event: Rerun) -> None:
    if context.remote(repo).permission(event.sender) != "write":
        raise LockstepError(f"{event.sender} may not write to {repo.name}")
    with context.database.read() as session:
        found = select(Build.id).filter_by(repository_id=repo.id, head=event.sha)
        ids = session.scalars(found.where(Build.trigger != Trigger.MANUAL).order_by(Build.id)).all()
    if not ids:
        raise LockstepError(f"{event.sha} has no build to run again")
    actions.rerun(context, next((each for each in ids if str(each) == event.key), ids[-1]))


def _carry_out(context: Context, repo: Repo, command: Command) -> None:
    with context.database.read() as session:
        build = newest_of_pull(session, repo.id, command.number)
    if build is None:  # it was opened before the repository was added
        pull = context.remote(repo).pull_request(command.number)
        context.fetch(repo, pull.ref)
        pulls.follow(context, repo, pull, command.sender)
        with context.database.read() as session:
            build = newest_of_pull(session, repo.id, command.number)
        if build is None:
            raise LockstepError("this pull request is closed, and has no build")
        if command.verb == "run" and not command.job and not command.companion:
            return
    if command.verb in ("cancel", "accept") and not _existed(build, command):
        raise LockstepError("a newer commit has arrived since; read its report first")
    match command.verb:
        case "run":
            actions.rerun(context, build.id, command.job, command.companion)
        case "approve":
            actions.approve(context, repo, _approved(context, build, command), command.sender)
        case "cancel":
            actions.cancel(context, build.id, command.sender)
        case "accept":
            actions.accept(context, build.id, command.sender, command.reason or "", _time(command))


def _time(command: Command) -> float:
    return command.written_at.timestamp() + CLOCK_SLACK


def _existed(build: Build, command: Command) -> bool:
    """Whether the command's author can have seen the build."""
    return build.created_at < _time(command)


def _approved(context: Context, build: Build, command: Command) -> str:
    """The commit that the command names.

    A fork can forge a commit with a given prefix. So a short SHA counts only if it fits one commit
    of the pull request, and that one was built before the comment was written.
    """
    with context.database.read() as session:
        same_pull = select(Build).filter_by(
            repository_id=build.repository_id, pull_request=build.pull_request
        )
        builds = session.scalars(same_pull).all()
        held = select(Job.needs_approval).filter_by(build_id=build.id, state="waiting")
        awaited = sorted(set(filter(None, session.scalars(held))))
    if command.sha and COMMIT.fullmatch(command.sha) and command.sha in awaited:
        return command.sha
    named = [each for each in builds if command.sha and each.head.startswith(command.sha)]
    if {each.head for each in named} == {build.head} and any(_existed(b, command) for b in named):
        return build.head
    if not awaited:
        raise LockstepError("nothing here waits for an approval")
    raise LockstepError(
        f"an approval must name the commit that waits. Read it, then comment:"
        f" /lockstep approve {awaited[0]}"
    )
