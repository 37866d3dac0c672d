"""The lease loop: asks for work while there is room for it, and runs each job in a thread."""

import logging
import math
import signal
import threading
import time
from contextlib import suppress

from service.errors import LockstepError
from service.protocol.runner import Lease, LeaseRequest
from service.runners.client import Refused, Server, Unreachable, pauses
from service.runners.host import Host
from service.runners.job import Job

IDLE_WAIT = 30
BUSY_WAIT = 1  # what a poll offers goes stale when a GPU comes free
FAULTY_WAIT = 5

logger = logging.getLogger(__name__)


class _Interrupted(BaseException):
    """Ends a long poll."""


class Runner:
    def __init__(self, host: Host, server: Server, once: bool, max_idle: float = math.inf) -> None:
        self.host, self.server, self.once, self.max_idle = host, server, once, max_idle
        self._jobs: dict[Job, threading.Thread] = {}
        self._room = threading.Semaphore(max(1, len(host.gpus)))
        self._draining = self._interruptible = False
        self._idle_since = time.monotonic()
        self._fault: str | None = None

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        try:
            with suppress(_Interrupted):
                while self._room.acquire() and (lease := self._next_lease()):
                    self._start(lease)
                    if self.once:
                        break
        finally:
            self._interruptible = False
            for thread in list(self._jobs.values()):
                thread.join()

    def _on_signal(self, number: int, frame: object) -> None:
        """SIGTERM lets running jobs finish. A second one, or Ctrl-C, hands them back."""
        if self._draining or number == signal.SIGINT:
            for job in list(self._jobs):
                job.hand_back()
        elif self._jobs:
            logger.info("Finishing the running jobs; signal again to stop them")
        self._draining = True
        if self._interruptible:
            self._interruptible = False
            raise _Interrupted

    def _next_lease(self) -> Lease | None:
        retries, reachable = pauses(), True
        while not self._draining and (self._jobs or self._patience() > 0):
            try:
                self._interruptible = True
                if lease := self._poll():
                    return lease
                retries, reachable = pauses(), True
            except Unreachable as error:
                if reachable:
                    logger.warning("%s; trying again", error)
                reachable = False
                time.sleep(next(retries))
            except Refused as error:
                raise LockstepError(
                    f"{self.server.url} gives this runner no work: {error}"
                ) from None
            finally:
                self._interruptible = False
        return None

    def _poll(self) -> Lease | None:
        host, jobs = self.host, list(self._jobs)
        host.recover()
        if (fault := host.fault) != self._fault:
            logger.warning("%s", f"Taking no work: {fault}" if fault else "Taking work again")
            self._fault = fault
        unreserved = len(host.gpus) - sum(job.gpu_count for job in jobs)
        free = max(0, min(unreserved, len(host.locks.free(host.gpus))))
        wait = BUSY_WAIT if jobs or free < len(host.gpus) else FAULTY_WAIT if fault else IDLE_WAIT
        request = LeaseRequest(
            name=host.settings.runner_name,
            tags=host.tags,
            gpus=len(host.gpus),
            free_gpus=free,
            sandboxed=host.sandboxed,
            fault=fault,
            wait=wait if jobs else max(0, min(wait, self._patience())),
        )
        not_before = time.monotonic() + min(request.wait, BUSY_WAIT)
        if not (lease := self.server.lease(request)):
            time.sleep(max(0, not_before - time.monotonic()))  # in case it answered at once
        return lease

    def _patience(self) -> float:
        return self._idle_since + self.max_idle - time.monotonic()

    def _start(self, lease: Lease) -> None:
        job = Job(lease, self.host, self.server)

        def work() -> None:
            try:
                job.run()
                self.host.cache.trim()
            finally:
                self._idle_since = time.monotonic()
                del self._jobs[job]
                self._room.release()

        thread = self._jobs[job] = threading.Thread(target=work)
        thread.start()
