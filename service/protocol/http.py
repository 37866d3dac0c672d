"""What runners and commands both know of a server's HTTP."""

from service.errors import LockstepError

DEFAULT_URL = "http://127.0.0.1:8000"


class Unreachable(LockstepError):
    """Worth trying again."""


def is_passing(status: int) -> bool:
    """Whether the same request may work later."""
    return status >= 500 or status in (408, 429)
