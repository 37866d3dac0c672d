"""Diffs that neither a repository's attributes nor its user's settings can hide or reshape."""

import glob
from collections.abc import Collection
from pathlib import Path

from service.git.repository import Repository

TIMEOUT = 300
# Plumbing commands ignore most settings, and these overrule the rest.
OPTIONS = (
    "--patch",
    "--unified=0",
    "--inter-hunk-context=0",
    "--text",
    "--no-textconv",
    "--no-ext-diff",
    "--no-color",
    "--no-relative",
    "--find-renames",
    "-l5000",
    "--diff-algorithm=myers",
    "--indent-heuristic",
    "--ignore-submodules",
    "--src-prefix=a/",
    "--dst-prefix=b/",
)
VARIABLES = {"GIT_DIFF_OPTS": "", "GIT_NO_REPLACE_OBJECTS": "1"} | {
    f"GIT_{kind}_PATHSPECS": "0" for kind in ("LITERAL", "GLOB", "NOGLOB", "ICASE")
}


def between(repository: Repository, base: str, head: str, endings: Collection[str]) -> bytes:
    """Only files whose names have one of the endings: a large binary would be diffed as text."""
    commits = repository.resolve(base), repository.resolve(head)
    arguments = ("diff-tree", "-r", *OPTIONS, *commits, "--", *_patterns(endings))
    return repository.run(*arguments, env=VARIABLES, timeout=TIMEOUT)


def to_working_tree(repository: Repository, base: str, endings: Collection[str]) -> bytes:
    """Untracked files count too, so a plain `mv` is a rename. The user's index is only read."""
    commit, patterns = repository.resolve(base), _patterns(endings)
    arguments = ("diff-index", *OPTIONS, commit, "--", *patterns)
    untracked = repository.run(
        "ls-files", "-z", "--others", "--exclude-standard", "--", *patterns, env=VARIABLES
    )
    if not untracked:
        return repository.run(*arguments, env=VARIABLES, timeout=TIMEOUT)
    import shutil  # most runs never pay for these
    import tempfile

    index = Path(repository.text("rev-parse", "--path-format=absolute", "--git-path", "index"))
    with tempfile.TemporaryDirectory() as folder:
        env = VARIABLES | {"GIT_INDEX_FILE": f"{folder}/index"}
        if index.exists():
            shutil.copy2(index, folder)
        adding = ("add", "--intent-to-add", "--pathspec-from-file=-", "--pathspec-file-nul")
        repository.run(*adding, stdin=untracked, env=env | {"GIT_LITERAL_PATHSPECS": "1"})
        return repository.run(*arguments, env=env, timeout=TIMEOUT)


def _patterns(endings: Collection[str]) -> list[str]:
    return [f":(icase)*{glob.escape(ending)}" for ending in sorted(endings)]
