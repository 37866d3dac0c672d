"""What background work does about a failure."""

import logging
import time

from service.errors import LockstepError
from service.github.errors import Unavailable

LONGEST_PAUSE = 300

logger = logging.getLogger(__name__)


def log_fault(doing: str, error: Exception) -> None:
    expected = isinstance(error, LockstepError)
    logger.warning("%s failed: %s", doing, error, exc_info=None if expected else error)


def pause_after(error: Exception, earlier_failures: int) -> float:
    """Seconds until the next try."""
    if isinstance(error, Unavailable):
        return max(0.1, error.retry_at.timestamp() - time.time())
    return min(LONGEST_PAUSE, 2.0 ** min(earlier_failures - 1, 10))
