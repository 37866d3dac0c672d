"""What happened on GitHub, whether a webhook told us or polling found it."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MERGE_QUEUE = "refs/heads/gh-readonly-queue/"  # its refs come as MergeGroup, never as Push


def pull_ref(number: int) -> str:
    """A pull request's head in the base repository, where it outlives a fork."""
    return f"refs/pull/{number}/head"


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class PullRequest(Value):
    number: int
    title: str
    author: str | None  # None: a deleted account
    head_sha: str
    head_branch: str
    head_repository: str | None  # None: a deleted fork
    base_branch: str
    fork: bool
    draft: bool
    open: bool
    merged_as: str | None  # the commit that merging put on the base branch
    updated_at: datetime  # deliveries arrive out of order

    @property
    def ref(self) -> str:
        return pull_ref(self.number)


class Push(Value):
    kind: Literal["push"] = "push"
    repository: str  # OWNER/REPO as GitHub spells it; compare without regard to case
    ref: str  # refs/heads/... or refs/tags/...
    before: str | None  # None: the ref is new
    sha: str | None  # a commit, also for an annotated tag. None: the ref was deleted
    sender: str | None  # None: found by polling


PullAction = Literal["opened", "updated", "reopened", "retargeted", "ready", "closed"]


class PullRequestChanged(Value):
    kind: Literal["pull_request"] = "pull_request"
    repository: str
    action: PullAction
    pull: PullRequest
    sender: str | None  # None: found by polling

    @property
    def pusher(self) -> str | None:
        """Who brought the head commit. Reopening a stranger's work does not vouch for it."""
        # A pull request can also be opened from someone else's fork.
        owner = (self.pull.head_repository or "").partition("/")[0]
        brought = self.action == "opened" and (not self.pull.fork or owner == self.sender)
        return self.sender if brought or self.action == "updated" else None


class Companion(Value):
    """Another repository's pull request, to test in place of a downstream job's ref."""

    repository: str
    number: int


class Command(Value):
    """A `/lockstep` line in a pull request's comment. The sender's permission is not yet known."""

    kind: Literal["command"] = "command"
    repository: str
    number: int
    comment_id: int
    sender: str
    written_at: datetime
    verb: Literal["run", "approve", "cancel", "accept", "help"]  # help: also what is not understood
    job: str | None = None  # run
    companion: Companion | None = None  # run
    sha: str | None = None  # approve: lower case, and perhaps abbreviated
    reason: str | None = None  # accept


class Rerun(Value):
    """GitHub's re-run button, on one check or on all of a commit's."""

    kind: Literal["rerun"] = "rerun"
    repository: str
    sha: str
    name: str | None  # of the check; None: all of them
    key: str | None  # the check's `Check.key`
    sender: str


class MergeGroup(Value):
    kind: Literal["merge_group"] = "merge_group"
    repository: str
    action: Literal["checks_requested", "destroyed"]
    ref: str
    sha: str
    base_branch: str
    base_sha: str


class Ping(Value):
    """Nothing follows from it, but its answer tells whoever made the hook that it works."""

    kind: Literal["ping"] = "ping"
    repository: str | None  # None: an App's or an organisation's hook


Event = Annotated[
    Push | PullRequestChanged | Command | Rerun | MergeGroup | Ping,
    Field(discriminator="kind"),
]


class Delivery(Value):
    id: str  # the same when it is delivered again
    events: list[Event]  # empty when nothing in it concerns Lockstep
