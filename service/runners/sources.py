"""Brings a lease's commits from the server, and their submodules from wherever they are."""

import os
import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from service.git import debris
from service.git.checkout import Submodule, check_out
from service.git.mirror import Mirror
from service.git.repository import COMMIT, LOCATING_VARIABLES, GitError, Repository
from service.protocol.runner import Lease, Source
from service.runners import cache, variables
from service.runners.client import Attempt
from service.runners.host import Host
from service.runners.processes import Access, MachineFault, Shell, Stop
from service.words import short

TRIES = 3
TAGS = "+refs/tags/*:refs/tags/*"
SSH_URL = re.compile(r"(?:ssh://)?[\w.-]+@([\w.-]+)[:/](.+)")
# A commit's attributes must not be able to call a filter that the operator has configured.
NO_CONFIGURATION = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass(frozen=True)
class JobMirror(Mirror):
    """Its fetches end when the job is stopped, and see only the variables that it is given."""

    stop: Stop = field(default_factory=Stop)
    fetch_env: Mapping[str, str] = field(default_factory=dict)

    def run(
        self,
        *arguments: str | Path,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> bytes:
        if arguments[0] in ("init", "fetch"):  # Mirror's own lock is held, so no other git runs
            debris.clear(self.path)
        if arguments[0] != "fetch":
            env = {**NO_CONFIGURATION, **(env or {})}
            return super().run(*arguments, stdin=stdin, env=env, timeout=timeout)
        env = {**self.fetch_env, "GIT_TERMINAL_PROMPT": "0", **(env or {})}
        command = ["git", "-c", "gc.autoDetach=false", *arguments]
        finished = Shell(len, stop=self.stop).run(command, self.path, env, Access())
        if finished.status:
            raise GitError(f"git fetch: {finished.tail.strip()}")
        return b""


@dataclass
class Sources:
    lease: Lease
    server_url: str
    attempt: Attempt
    host: Host
    stack: ExitStack
    shell: Shell
    borrowed: list[Path] = field(default_factory=list)  # objects that the checkouts read

    def check_out(self, source: Source, target: Path) -> None:
        self.shell.say(f"Checking out {source.repository} at {short(source.commit)}")
        mirror = self._mirror((self.server_url, source.repository), _operators_variables())
        url = source.url if "://" in source.url else f"{self.server_url}/{source.url.lstrip('/')}"
        for tries_left in reversed(range(TRIES)):
            try:
                mirror.fetch(url, [_refspec(source.commit), TAGS], self.lease.token)
                break
            except GitError as error:
                if not tries_left:
                    raise MachineFault(
                        f"the server did not give {source.commit}: {error}"
                    ) from None
                self.attempt.wait_for_server()
        origin = variables.URL_USER.sub("", source.origin)
        check_out(mirror, source.commit, target, origin, partial(self._submodule, origin))

    def _submodule(self, origin: str, parent: Repository, submodule: Submodule) -> Repository:
        self.shell.say(f"Checking out the submodule {submodule.path}")
        url, home = submodule.url, urlsplit(self.lease.head.origin)
        site = f"{home.scheme}://{home.netloc.rpartition('@')[2]}/"
        if (ssh := SSH_URL.fullmatch(url)) and home.scheme == "https" and ssh[1] == home.hostname:
            url = site + ssh[2]
        token = self.lease.clone_token if url.startswith(site) else None
        # By scope, or a fork could name a private submodule that another build has fetched.
        mirror = self._mirror((scope(self.server_url, self.lease), url), self._reach(origin, url))
        if not mirror.find(submodule.commit):
            try:
                mirror.fetch(url, [_refspec(submodule.commit)], token)
            except GitError:
                mirror.fetch(url, token=token)  # not every server gives out a commit by its id
        if not mirror.find(submodule.commit):
            raise GitError(f"{submodule.url} has no commit {submodule.commit}")
        return mirror

    def _reach(self, origin: str, url: str) -> dict[str, str]:
        """The commit chooses a submodule's URL, and the runner fetches it outside the sandbox."""
        if not self.lease.trusted:
            anonymous = variables.without_credentials(variables.inherited([]))
            nobody = {"HOME": os.devnull, "GIT_ALLOW_PROTOCOL": "https:http:git"}
            return anonymous | NO_CONFIGURATION | nobody
        protocols = "https:http:git:ssh"
        if origin.startswith(("/", "file:///")) and url.startswith(("/", "file:///")):
            path = Path(unquote(url.removeprefix("file://"))).resolve()
            protocols += "" if any(map(path.is_relative_to, self.host.private)) else ":file"
        return _operators_variables() | {"GIT_ALLOW_PROTOCOL": protocols}

    def _mirror(self, name: object, env: Mapping[str, str]) -> JobMirror:
        folder = self.stack.enter_context(self.host.cache.shared(cache.MIRRORS, cache.key(name)))
        self.borrowed.append(folder / "git/objects")
        return JobMirror(folder / "git", self.shell.stop, env)


def scope(server_url: str, lease: Lease) -> object:
    """Jobs of one scope share caches. An untrusted build is a scope of its own."""
    return server_url, lease.head.repository, "trusted" if lease.trusted else lease.build


def _refspec(commit: str) -> str:
    if not COMMIT.fullmatch(commit):
        raise GitError(f"{commit!r} is not a commit's id")
    return f"+{commit}:refs/lockstep/{commit}"


def _operators_variables() -> dict[str, str]:
    found = variables.inherited(["HOME", "XDG_CONFIG_HOME", "SSH_AUTH_SOCK", "GIT_*"])
    return {name: value for name, value in found.items() if name not in LOCATING_VARIABLES}
