"""What every step of a build works with: the settings, the database, git and GitHub."""

import hashlib
import re
import threading

from service.errors import LockstepError
from service.git.mirror import BRANCHES_AND_TAGS, Mirror
from service.github.client import GitHub, Repository
from service.settings.server import ServerSettings
from service.store import state
from service.store.database import Database
from service.store.repositories import Repo

APP = "github-app"  # the name under which the manifest flow's credentials are remembered
TAGS = "tags-digest"  # of the newest fetch by any server, and in each mirror, of its own


class NotArrived(LockstepError):
    """GitHub can announce a commit before git serves it."""


class Context:
    def __init__(self, settings: ServerSettings, database: Database) -> None:
        self.settings = settings
        self.database = database
        self._clients: dict[int | None, GitHub] = {}
        self._connecting = threading.Lock()

    @classmethod
    def open(cls, settings: ServerSettings | None = None) -> "Context":
        settings = settings or ServerSettings.load()
        return cls(settings, Database.open(settings))

    def repo(self, repository_id: int) -> Repo:
        with self.database.read() as session:
            return session.get_one(Repo, repository_id)

    def github(self) -> GitHub:
        """Looked up each time, as another server may have just made the App."""
        settings = self.settings
        app_id = settings.github_app_id
        key = settings.github_app_key and settings.github_app_key.get_secret_value()
        if not app_id and (app := self.app()):
            app_id, key = int(app["id"]), app["pem"]
        with self._connecting:
            if app_id not in self._clients:
                token = settings.github_token and settings.github_token.get_secret_value()
                self._clients[app_id] = GitHub(
                    settings.github_url, token=token or None, app_id=app_id, private_key=key or None
                )
            return self._clients[app_id]

    def app(self) -> dict[str, str] | None:
        with self.database.read() as session:
            app: dict[str, str] | None = state.recall(session, APP)
        return app

    def remote(self, repo: Repo) -> Repository:
        return self.github().repository(repo.name)

    def mirror(self, url: str) -> Mirror:
        name = hashlib.sha256(url.encode()).hexdigest()[:24]
        return Mirror(self.settings.data_dir / "mirrors" / f"{name}.git")

    def fetch(self, repo: Repo, *more_refs: str) -> Mirror:
        """Brings the branches and tags up to date, and `more_refs` where they exist."""
        mirror = self.mirror(repo.url)
        patterns = [f"+{ref}*:{ref}*" for ref in more_refs]  # a pattern may match nothing
        mirror.fetch(repo.url, [*BRANCHES_AND_TAGS, *patterns], self._token(repo))
        tags = hashlib.sha256(mirror.run("for-each-ref", "refs/tags")).hexdigest()
        if _tags_of(mirror) != tags:
            (mirror.path / TAGS).write_text(tags)
        if repo.id and self._newest_tags(repo) != tags:
            with self.database.write() as session:
                state.remember(session, TAGS, tags, repo.id)
        return mirror

    def mirror_with(self, repo: Repo, *commits: str | None) -> Mirror:
        """The mirror, holding these commits even if another server planned their build.

        It has that server's tags too, since many projects take their version from them.
        """
        mirror = self.mirror(repo.url)
        if repo.id and self._newest_tags(repo) not in (None, _tags_of(mirror)):
            self.fetch(repo)
        for commit in filter(None, commits):
            if not (mirror.path.exists() and mirror.find(commit)):
                mirror.fetch(repo.url, [f"+{commit}:{_kept(commit)}"], self._token(repo))
        return mirror

    def _newest_tags(self, repo: Repo) -> str | None:
        with self.database.read() as session:
            digest: str | None = state.recall(session, TAGS, repo.id)
        return digest

    def _token(self, repo: Repo) -> str | None:
        """GitHub's credential goes to GitHub alone."""
        if repo.on_github and repo.url.startswith(f"{self.github().site_url}/"):
            return self.remote(repo).mirror_token()
        return None

    def link(self, repo: Repo, path: str) -> str | None:
        """None where readers cannot reach this server."""
        reachable = self.settings.public_url and not repo.poll
        return f"{self.settings.public_url}{path}" if reachable else None


def keep(mirror: Mirror, *commits: str | None) -> None:
    """Keeps built commits through force-pushes and garbage collection."""
    for commit in filter(None, commits):
        mirror.set_ref(_kept(commit), commit)


def in_own_history(mirror: Mirror, commit: str) -> bool:
    """Whether a branch or tag holds the commit. If not, it may have come from a fork."""
    return not mirror.text("rev-list", "-1", commit, "--not", "--branches", "--tags")


def without_credentials(url: str) -> str:
    return re.sub(r"(?i)^(https?://)[^/]*@", r"\1", url)


def _tags_of(mirror: Mirror) -> str:
    path = mirror.path / TAGS
    return path.read_text() if path.exists() else ""


def _kept(commit: str) -> str:
    return f"refs/lockstep/{commit}"
