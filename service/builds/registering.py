"""Adding and removing repositories."""

import re
import shutil
from pathlib import Path

from sqlalchemy import delete, func, select

from service.builds import pushes, watching
from service.builds.context import Context, without_credentials
from service.errors import LockstepError
from service.git.repository import GitError
from service.github.payloads import REPOSITORY_NAME
from service.store import repositories, state, tasks
from service.store.builds import Build
from service.store.repositories import Repo
from service.words import plural


def add(context: Context, name: str, url: str | None = None, **settings: object) -> Repo:
    """Stores nothing unless the repository can be fetched. Settings that are None stay."""
    name, url = _identify(context, name.strip(), url)
    with context.database.read() as session:
        repo = repositories.find(session, name)
    is_new = repo is None
    if repo is None:
        repo = Repo(name=name, folded_name=name.lower(), on_github=url is None, main_branch="")
        if url is None:
            facts = context.remote(repo).describe()
            repo.name, repo.folded_name = facts.full_name, facts.full_name.lower()
            repo.url, repo.private = facts.clone_url, facts.private
            repo.main_branch = facts.default_branch
    if repo.on_github and settings.get("private") is not None:
        raise LockstepError(f"GitHub decides whether {repo.name} is public")
    for key, value in (settings | {"url": url}).items():
        if value is not None:
            setattr(repo, key, value)
    if repo.on_github and repo.poll:
        context.github().require_credential()

    try:
        mirror = context.fetch(repo)
    except GitError as error:
        raise LockstepError(f"cannot fetch {without_credentials(repo.url)}: {error}") from None
    if not repo.main_branch:
        listing = mirror.text("ls-remote", "--symref", "--", repo.url, "HEAD")
        checked_out = re.findall(r"^ref: refs/heads/(\S+)", listing)
        # A working copy's HEAD is whichever branch its user is on.
        usual = ["main", "master"] if (Path(repo.url) / ".git").exists() else []
        found = (each for each in usual + checked_out if mirror.find(f"refs/heads/{each}"))
        repo.main_branch = next(found, "main")
    tip = mirror.find(repo.main_ref)
    if tip is None and settings.get("main_branch"):
        raise LockstepError(f"{repo.name} has no branch named {repo.main_branch!r}")

    with context.database.write() as session:
        if is_new and repositories.find(session, repo.name):
            raise LockstepError(f"that repository is now named {repo.name}, and is already added")
        session.add(repo)
        session.flush()
        if is_new or settings.get("main_branch"):
            state.remember(session, pushes.FOLLOWED, tip, repo.id)
        tasks.request(session, "facts", repo.id, repo.id)
        tasks.request(session, "watch", repo.id, repo.id, delay=context.settings.poll_seconds)
    if repo.on_github or repo.poll:
        watching.look(context, repo)  # so that whatever happens from now on is found
    return repo


def remove(context: Context, name: str, force: bool) -> None:
    with context.database.write() as session:
        repo = repositories.named(session, name)
        builds = session.scalars(select(func.count()).where(Build.repository_id == repo.id)).one()
        if builds and not force:
            lost = plural(builds, "build")
            raise LockstepError(f"this would delete {repo.name}'s {lost} for good; add --force")
        session.execute(delete(Repo).filter_by(id=repo.id))
        shared = session.scalar(select(Repo.id).filter_by(url=repo.url))
    if not shared:
        shutil.rmtree(context.mirror(repo.url).path, ignore_errors=True)


def _identify(context: Context, name: str, url: str | None) -> tuple[str, str | None]:
    """The name, and the URL unless GitHub is to be asked for it."""
    if url is None and (Path(name, ".git").exists() or not re.fullmatch(REPOSITORY_NAME, name)):
        site = f"{context.github().site_url}/"
        url, tidy = name, name.rstrip("/").removesuffix(".git")
        if name.startswith(site):
            name, url = tidy.removeprefix(site), None
        elif Path(url).exists():
            name = f"local/{Path(url).resolve().name.removesuffix('.git')}"
        else:
            name = "/".join(re.split("[/:]", tidy)[-2:])
    if not re.fullmatch(REPOSITORY_NAME, name) or len(name) > 200:
        raise LockstepError(
            f"{name!r} is not of the form OWNER/REPO; write `repo add OWNER/REPO --url URL`"
        )
    return name, str(Path(url).resolve()) if url and Path(url).exists() else url
