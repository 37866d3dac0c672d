"""A bare copy of a remote repository, shared by every process on the host."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from service.git import debris
from service.git.repository import GitError, Repository

FETCH_TIMEOUT = 1800
DEBRIS_SECONDS = 10  # git holds a lock for far less
BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


def credentials(url: str, token: str | None) -> dict[str, str]:
    """Variables that send a token to `url` alone, and keep it off the disk and command line."""
    if not token:
        return {}
    basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    return {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"http.{url}.extraHeader",
        "GIT_CONFIG_VALUE_0": f"Authorization: Basic {basic}",
    }


@dataclass(frozen=True)
class Mirror(Repository):
    def fetch(
        self, url: str, refspecs: Sequence[str] = BRANCHES_AND_TAGS, token: str | None = None
    ) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(Path(f"{self.path}.lock"), timeout=FETCH_TIMEOUT):
                self._despite_debris(lambda: self._fetch(url, refspecs, token))
        except Timeout:
            raise GitError(f"another process has held {self.path} for {FETCH_TIMEOUT} s") from None

    def set_ref(self, ref: str, commit: str) -> None:
        self._despite_debris(lambda: self.run("update-ref", ref, commit))

    def _fetch(self, url: str, refspecs: Sequence[str], token: str | None) -> None:
        if not (self.path / "HEAD").exists():
            self.run("init", "--bare", "--quiet")
        self.run(
            "fetch",
            "--quiet",
            "--prune",
            "--no-tags",
            "--no-write-fetch-head",
            "--end-of-options",
            url,
            *refspecs,
            env=credentials(url, token),
            timeout=FETCH_TIMEOUT,
        )

    def _despite_debris(self, change: Callable[[], object]) -> None:
        try:
            change()
        except GitError:
            if not debris.clear(self.path, DEBRIS_SECONDS):
                raise
            change()
