"""Questions to a git repository. Refs are user input, so only resolved commits become arguments."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from service.errors import LockstepError

MAX_READ_BYTES = 16 * 2**20  # a commit of a few kilobytes can hold a file of gigabytes
COMMIT = re.compile(r"^(?:[0-9a-f]{40}|[0-9a-f]{64})$")
# A hook that runs Lockstep sets these for its own repository.
LOCATING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class GitError(LockstepError):
    pass


@dataclass(frozen=True)
class Repository:
    path: Path

    @classmethod
    def containing(cls, folder: Path) -> "Repository":
        try:
            return cls(Path(cls(folder).text("rev-parse", "--show-toplevel")))
        except GitError as error:
            raise GitError(f"{folder} is not in a git working tree ({error})") from None

    def run(
        self,
        *arguments: str | Path,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> bytes:
        try:
            done = subprocess.run(
                ["git", "-C", self.path, *arguments],
                input=stdin,
                capture_output=True,
                env={**_variables(), **(env or {})},
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} took more than {timeout:g} s") from None
        if done.returncode:
            message = done.stderr.decode(errors="replace").strip()
            raise GitError(f"git {arguments[0]}: {message or f'exit status {done.returncode}'}")
        return done.stdout

    def text(self, *arguments: str | Path, env: Mapping[str, str] | None = None) -> str:
        return self.run(*arguments, env=env).decode(errors="replace").removesuffix("\n")

    def find(self, ref: str) -> str | None:
        """The commit that `ref` names, if any."""
        if "\0" in ref:
            return None
        try:
            found = self.text("rev-parse", "--verify", "-q", "--end-of-options", ref + "^{commit}")
        except GitError:
            return None
        return found if COMMIT.fullmatch(found) else None

    def resolve(self, ref: str) -> str:
        if commit := self.find(ref):
            return commit
        raise GitError(f"no commit, branch or tag is named {ref!r}")

    def merge_base(self, one: str, other: str) -> str | None:
        commits = self.resolve(one), self.resolve(other)
        try:
            return self.text("merge-base", *commits)
        except GitError:
            return None

    def first_parent(self, ref: str) -> str | None:
        return self.find(self.resolve(ref) + "^")

    def first_parents(self, tip: str, since: str | None = None) -> list[str]:
        """The first-parent line that ends at `tip`, oldest first, less what `since` reaches."""
        left_out = [f"^{self.resolve(since)}"] if since else []
        line = self.text("rev-list", "--first-parent", "--reverse", self.resolve(tip), *left_out)
        return line.split()

    def message(self, ref: str) -> str:
        return self.text("log", "-1", "--no-show-signature", "--format=%B", self.resolve(ref), "--")

    def subject(self, ref: str) -> str:
        return self.message(ref).partition("\n")[0]

    def files(self, ref: str) -> list[str]:
        return _paths(self.run("ls-tree", "-r", "-z", "--name-only", self.resolve(ref)))

    def read(self, ref: str, path: str) -> bytes | None:
        """A file at a commit, or None where it has none. It is cut a byte past MAX_READ_BYTES."""
        blob = f"{self.resolve(ref)}:{path}"
        command: list[str | Path] = ["git", "-C", self.path, "cat-file", "blob", blob]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=_variables()
        ) as git:
            assert git.stdout
            data = git.stdout.read(MAX_READ_BYTES + 1)
        return data if data or not git.returncode else None

    def changed_paths(self, base: str, head: str) -> list[str]:
        """Both names of a renamed file are listed."""
        commits = self.resolve(base), self.resolve(head)
        return _paths(self.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", *commits))


def _variables() -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if k not in LOCATING_VARIABLES}
    return inherited | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


def _paths(listing: bytes) -> list[str]:
    return listing.decode(errors="replace").split("\0")[:-1]
