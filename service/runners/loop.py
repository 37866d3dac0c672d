"""The lease loop: asks for work while there is room for it, and runs each job in a thread."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from service.errors import LockstepError
from service.protocol.http import Unreachable
from service.protocol.runner import Lease, LeaseRequest
from service.runners.client import Attempt, Refused, Server, pauses

IDLE_WAIT = 30
BUSY_WAIT = 1  # what a poll offers goes stale when a GPU comes free
FAULTY_WAIT = 5

logger = logging.getLogger(__name__)


class _Interrupted(BaseException):
    """Ends a long poll."""


class Place(Protocol):
    """Where jobs run: this host, or a cluster."""

    slots: int

    def offer(self, reserved: int) -> LeaseRequest: ...


class Work(Protocol):
    attempt: Attempt
    gpu_count: int

    def run(self) -> None: ...


class Runner:
    def __init__(
        self,
        place: Place,
        take: Callable[[Lease], Work],
        server: Server,
        once: bool,
        max_idle: float,
    ) -> None:
        self.place, self.take, self.server = place, take, server
        self.once, self.max_idle = once, max_idle
        self._jobs: dict[Work, threading.Thread] = {}
        self._room = threading.Semaphore(place.slots)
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
                job.attempt.hand_back()
        elif self._jobs:
            logger.info("Finishing the running jobs; signal again to stop them")
        self._draining = True
        if self._interruptible:
            self._interruptible = False
            raise _Interrupted

    def _next_lease(self) -> Lease | None:
        retries, reachable = pauses(), True
        while not self._draining and self._patience() > 0:
            try:
                self._interruptible = True
                if not self._draining and (lease := self._poll()):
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
        jobs = list(self._jobs)
        offer = self.place.offer(reserved=sum(job.gpu_count for job in jobs))
        if offer.fault != self._fault:
            logger.warning("%s", f"Taking no work: {offer.fault}" if offer.fault else "Recovered")
            self._fault = offer.fault
        wait = (
            FAULTY_WAIT if offer.fault else BUSY_WAIT if offer.free_gpus < offer.gpus else IDLE_WAIT
        )
        request = offer.model_copy(update={"wait": max(0, min(wait, self._patience()))})
        not_before = time.monotonic() + min(request.wait, BUSY_WAIT)
        if not (lease := self.server.lease(request)):
            time.sleep(max(0, not_before - time.monotonic()))  # in case it answered at once
        return lease

    def _patience(self) -> float:
        return self.max_idle - (0 if self._jobs else time.monotonic() - self._idle_since)

    def _start(self, lease: Lease) -> None:
        job = self.take(lease)

        def work() -> None:
            try:
                job.run()
            finally:
                self._idle_since = time.monotonic()
                del self._jobs[job]
                self._room.release()

        thread = self._jobs[job] = threading.Thread(target=work)
        thread.start()
