"""Copies of a commit or a working tree, which only read their source."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from service.git.repository import GitError, Repository
from service.words import short

GITLINK = "160000"
MAX_SUBMODULE_DEPTH = 8


@dataclass(frozen=True)
class Submodule:
    name: str
    path: str
    url: str  # absolute, even where .gitmodules gives it relative to its parent's
    commit: str


# Given the parent, finds a repository that holds the submodule's commit. None leaves it empty.
Locate = Callable[[Repository, Submodule], Repository | None]


def check_out(
    source: Repository, commit: str, target: Path, origin: str, locate: Locate, depth: int = 0
) -> None:
    if depth > MAX_SUBMODULE_DEPTH:
        raise GitError(f"submodules are nested more than {MAX_SUBMODULE_DEPTH} deep at {origin}")
    copy = _borrow(source, commit, target, origin)
    copy.run("read-tree", "--reset", "-u", commit)
    for submodule in _submodules(copy, commit, origin):
        if found := locate(source, submodule):
            inner = target / submodule.path
            if inner.resolve() != target.resolve() / submodule.path:
                raise GitError(f"the submodule {submodule.path} lies behind a symbolic link")
            check_out(found, submodule.commit, inner, submodule.url, locate, depth + 1)


def copy_working_tree(source: Repository, target: Path, without: Sequence[Path] = ()) -> None:
    """Tracked and untracked files as they are now, less those that git ignores."""
    target.mkdir(parents=True, exist_ok=True)
    if commit := source.find("HEAD"):
        _borrow(source, commit, target, str(source.path)).run("read-tree", commit)
    listing = source.run("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    links: set[Path] = set()
    for name in sorted({Path(os.fsdecode(each)) for each in listing.split(b"\0")[:-1]}):
        original, copy = source.path / name, target / name
        # Stray bytecode would spare this side a compilation that the other has to make.
        if "__pycache__" in name.parts or any(map(original.is_relative_to, without)):
            continue
        if not os.path.lexists(original) or not links.isdisjoint(name.parents):
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        if original.is_symlink():
            links.add(name)
            copy.symlink_to(original.readlink())
        elif original.is_file():
            shutil.copy(original, copy)
        elif (original / ".git").exists():
            copy_working_tree(Repository(original), copy, without)
        elif original.is_dir():
            copy.mkdir(exist_ok=True)


def initialised_submodule(parent: Repository, submodule: Submodule) -> Repository | None:
    """A `Locate` for a user's own repository, which downloads nothing."""
    for path in (
        parent.path / submodule.path / ".git",
        _git_path(parent, "modules") / submodule.name,
    ):
        if not path.exists():
            continue
        found = Repository(path.parent if path.name == ".git" else path)
        if found.find(submodule.commit):
            return found
        raise GitError(
            f"the submodule {submodule.path} lacks commit {short(submodule.commit)}: "
            "run `git fetch` in it"
        )
    return None


def digest(folder: Path | str) -> str:
    """Names the files of a fresh copy, whether they came from a commit or a working tree."""
    total = hashlib.sha256()
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_symlink():
            contents = f"link to {Path(entry).readlink()}"
        elif entry.is_dir():
            contents = "" if entry.name == ".git" else digest(entry.path)
        else:
            with Path(entry).open("rb", buffering=0) as file:
                executable = entry.stat().st_mode & stat.S_IXUSR
                contents = f"{executable} {hashlib.file_digest(file, 'sha256').hexdigest()}"
        total.update(os.fsencode(f"{entry.name}\0{contents}\0"))
    return total.hexdigest()


def absolute_url(parent: str, url: str) -> str:
    """A submodule's URL. As in git, `../` steps out of the parent repository's own URL."""
    if not url.startswith(("./", "../")):
        return url
    base, separator = parent.rstrip("/"), "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            separator = "/" if "/" in base else ":"
            base = base.rpartition(separator)[0]
    return base + separator + url


def _borrow(source: Repository, commit: str, target: Path, origin: str) -> Repository:
    """A repository with history and tags, which build tools read to work out a version."""
    target.mkdir(parents=True, exist_ok=True)
    copy, git_dir = replace(source, path=target), target / ".git"
    algorithm = "sha1" if len(commit) == 40 else "sha256"
    copy.run("init", "--quiet", "--template=", f"--object-format={algorithm}")
    copy.run("config", "core.hooksPath", os.devnull)
    copy.run("config", "--", "remote.origin.url", origin)
    objects = _git_path(source, "objects")
    (git_dir / "objects/info/alternates").write_bytes(bytes(objects) + b"\n")
    if (shallow := objects.with_name("shallow")).exists():
        shutil.copy(shallow, git_dir)
    if any(objects.glob("pack/*.promisor")):  # a partial clone lacks the files of older commits
        copy.run("config", "--", "remote.full.url", source.text("ls-remote", "--get-url"))
        copy.run("config", "remote.full.promisor", "true")
    tags = source.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (git_dir / "packed-refs").write_bytes(tags)
    (git_dir / "HEAD").write_text(commit + "\n")
    return copy


def _git_path(repository: Repository, name: str) -> Path:
    return Path(repository.text("rev-parse", "--path-format=absolute", "--git-path", name))


def _submodules(copy: Repository, commit: str, origin: str) -> Iterator[Submodule]:
    if not (copy.path / ".gitmodules").exists():
        return
    listing = copy.text("config", "-z", "--no-includes", "--list", f"--blob={commit}:.gitmodules")
    settings = dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
    sections = {
        path.rstrip("/"): key.removesuffix(".path")
        for key, path in settings.items()
        if key.endswith(".path")
    }
    for entry in copy.text("ls-files", "-z", "--stage").split("\0"):
        details, _, path = entry.partition("\t")
        if details.startswith(GITLINK) and path in sections:
            section = sections[path]
            if settings.get(f"{section}.update") != "none":
                url = absolute_url(origin, settings.get(f"{section}.url", ""))
                yield Submodule(section.removeprefix("submodule."), path, url, details.split()[1])
