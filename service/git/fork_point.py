"""Where the work in a user's checkout left the main branch."""

from service.git.repository import GitError, Repository

MAIN_BRANCHES = [
    f"refs/{place}/{name}"
    for place in ("remotes/upstream", "remotes/origin", "heads")
    for name in ("HEAD", "main", "master")
]


def fork_point(repository: Repository, ref: str | None) -> str:
    """HEAD's merge-base with `ref`, or else with the main branch."""
    head = repository.find("HEAD")
    if head is None:
        raise GitError("there is no commit to compare with yet")
    if ref:
        if base := repository.merge_base(head, ref):
            return base
        raise GitError(f"{ref!r} shares no history with HEAD; is this a shallow clone?")
    present = repository.text("for-each-ref", "--format=%(refname)", *MAIN_BRANCHES).split()
    current = repository.text("rev-parse", "--symbolic-full-name", "HEAD")
    # Of several copies of the main branch, git takes the one that this work left last.
    copies = [each for each in present if each != current] or present
    try:
        return repository.text("merge-base", head, *copies)
    except GitError:
        raise GitError("found no main branch that HEAD comes from: pass --base REF") from None
