"""What goes wrong between GitHub and Lockstep, sorted by what the caller should do about it."""

from datetime import datetime

from service.errors import LockstepError


class BadSignature(LockstepError):
    """A delivery that cannot be shown to come from GitHub."""


class Malformed(LockstepError):
    """A signed delivery that cannot be read."""


class GitHubError(LockstepError):
    """A request to GitHub failed."""


class Unavailable(GitHubError):
    """An outage or a rate limit. The request may have taken effect; repeat it at `retry_at`."""

    def __init__(self, message: str, retry_at: datetime) -> None:
        super().__init__(message)
        self.retry_at = retry_at


class Refused(GitHubError):
    """Repeating the request will not help until someone changes something."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    @property
    def missing(self) -> bool:
        return self.status in (404, 410)
