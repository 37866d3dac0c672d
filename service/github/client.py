"""GitHub as the server uses it. Safe to share between threads; every write is safe to repeat."""

import re
from typing import Literal
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from service.errors import LockstepError
from service.github import checks, marked, payloads
from service.github.app import App, InstallationToken
from service.github.errors import Refused
from service.github.events import PullRequest
from service.github.rest import GITHUB_COM, Fixed, Rest

TIMEOUT = httpx.Timeout(30, connect=10)
ADDRESS = re.compile(
    r"(?P<site>https?://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?)(/api/v3)?/*", re.IGNORECASE
)
HOSTED = re.compile(r"https?://(?:api\.|www\.)?(github\.com|.+\.ghe\.com)")  # not Enterprise Server

Permission = Literal["none", "read", "write"]
Reaction = Literal["+1", "-1", "confused", "eyes", "rocket"]


class Collaborator(BaseModel):
    permission: str


def addresses(url: str) -> tuple[str, str]:
    """The site's URL and its API's, from either of them."""
    found = ADDRESS.fullmatch(url.strip())
    if not found:
        raise LockstepError(
            "GitHub's URL must look like https://github.com or https://github.example.com"
        )
    site = found["site"].lower()
    if hosted := HOSTED.fullmatch(site):
        return f"https://{hosted[1]}", f"https://api.{hosted[1]}"
    return site, f"{site}/api/v3"


class GitHub:
    """Acts as the App if there is one, else with the token, else anonymously."""

    def __init__(
        self,
        url: str = GITHUB_COM,
        *,
        token: str | None = None,
        app_id: int | str | None = None,
        private_key: str | None = None,
    ) -> None:
        self.site_url, self.api_url = addresses(url)
        if bool(app_id) != bool(private_key):
            raise LockstepError("a GitHub App needs both its id and its private key")
        self.token = (token or "").strip() or None
        if self.token and not re.fullmatch(r"[!-~]+", self.token):
            raise LockstepError("the GitHub token holds spaces or other characters that none has")
        self.http = httpx.Client(timeout=TIMEOUT)
        self.app = (
            App(self.http, self.api_url, app_id, private_key) if app_id and private_key else None
        )
        self._login: str | None = None
        self._repositories: dict[str, Repository] = {}

    def repository(self, name: str) -> "Repository":
        """Makes no request."""
        if name.lower() not in self._repositories:
            self._repositories.setdefault(name.lower(), Repository(self, name))
        return self._repositories[name.lower()]

    def login(self) -> str:
        """The author of what we write."""
        if self.app:
            return f"{self.app.identity().slug}[bot]"
        if self._login is None:
            self.require_credential()
            self._login = self.as_user(self.token).get(payloads.User, "/user").login
        return self._login

    def require_credential(self) -> None:
        if not self.app and not self.token:
            fix = "set LOCKSTEP_GITHUB_TOKEN, or create an App at /setup/github"
            raise Refused(f"this server has no credential for GitHub: {fix}", 401)

    def as_user(self, token: str | None) -> Rest:
        return Rest(self.http, self.api_url, Fixed(token))

    def close(self) -> None:
        self.http.close()


class Repository:
    """Every method may raise Unavailable or Refused."""

    def __init__(self, github: GitHub, name: str) -> None:
        if not re.fullmatch(payloads.REPOSITORY_NAME, name):
            raise LockstepError(f"{name!r} is not a GitHub repository's name, OWNER/REPO")
        self.name = name
        self._github = github
        app = github.app
        credential = InstallationToken(app, name) if app else Fixed(github.token)
        self._reader = InstallationToken(app, name, {"contents": "read"}) if app else Fixed(None)
        self.rest = Rest(github.http, f"{github.api_url}/repos/{name}", credential)

    def describe(self) -> payloads.Repository:
        return self.rest.get(payloads.Repository, "")

    def clone_token(self) -> str | None:
        """For a runner: reads this repository alone, for 30 to 60 minutes. Only Apps have one."""
        return self._reader.token()

    def mirror_token(self) -> str | None:
        """For the server's own fetches. It may be able to write, so it never leaves the server."""
        return self.clone_token() or self._github.token

    def permission(self, login: str) -> Permission:
        self._github.require_credential()
        path = f"/collaborators/{quote(login, safe='')}/permission"
        try:
            level = self.rest.get(Collaborator, path).permission
        except Refused as refusal:
            if refusal.missing:
                return "none"
            raise
        return "write" if level in ("admin", "write") else "read" if level == "read" else "none"

    def pull_request(self, number: int) -> PullRequest:
        return self.rest.get(payloads.Pull, f"/pulls/{number}").read()

    def pull_requests_of(self, sha: str) -> list[PullRequest]:
        """Those that hold the commit. On the default branch, the one that was merged."""
        return [pull.read() for pull in self.rest.items(payloads.Pull, f"/commits/{sha}/pulls")]

    def keep_comment(
        self, number: int, text: str, known_id: int | None = None, key: str = "report"
    ) -> int:
        """Makes our one comment with this key say `text`. Pass back the id that it returned."""
        return marked.keep_comment(self.rest, self._github.login(), number, key, text, known_id)

    def reply(self, number: int, comment_id: int, text: str) -> None:
        self.keep_comment(number, text, key=f"reply-{comment_id}")

    def react(self, comment_id: int, reaction: Reaction) -> None:
        try:
            path = f"/issues/comments/{comment_id}/reactions"
            self.rest.request("POST", path, {"content": reaction})
        except Refused as refusal:
            if not refusal.missing:
                raise

    def keep_check(self, sha: str, check: checks.Check) -> None:
        self._github.require_credential()
        if app := self._github.app:
            checks.keep_run(self.rest, app.identity().id, sha, check)
        else:
            checks.post_status(self.rest, sha, check)

    def keep_issue(self, key: str, title: str, text: str) -> int:
        """Makes our one open issue with this key say `text`, and returns its number."""
        return marked.keep_issue(self.rest, self._github.login(), key, title, text)

    def close_issue(self, key: str, text: str) -> None:
        """Closes it, if it is open, with `text` as a last comment."""
        marked.close_issue(self.rest, self._github.login(), key, text)
