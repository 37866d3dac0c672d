"""The commits that a bisection searches."""

from service.git.repository import GitError, Repository


def commits_between(repository: Repository, good: str, bad: str) -> list[str]:
    """The good commit, then the bad one's first parents since it, oldest first."""
    first, last = repository.resolve(good), repository.resolve(bad)
    if first == last or repository.merge_base(first, last) != first:
        raise GitError(f"the good commit {good!r} must be an ancestor of the bad one, {bad!r}")
    return [first, *repository.first_parents(last, since=first)]
