"""Runners that wait for a job. Each is a future, so it holds no thread and no connection."""

import asyncio
import time
from contextlib import suppress

from service.builds import dispatch
from service.builds.context import Context
from service.builds.faults import log_fault
from service.protocol.runner import Lease
from service.store import queue
from service.store.queue import Runner

LOOK_SECONDS = 0.25  # for jobs that another server queued: one query, however many runners wait


class WaitingRoom:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.waiting: dict[Runner, tuple[float, asyncio.Future[Lease | None]]] = {}
        self.changed = asyncio.Event()
        self.closing = False

    async def wait(self, runner: Runner) -> Lease | None:
        answer: asyncio.Future[Lease | None] = asyncio.get_running_loop().create_future()
        self.waiting[runner] = time.monotonic() + runner.offer.wait, answer
        self.changed.set()
        try:
            return await answer
        finally:
            self.waiting.pop(runner, None)

    async def run(self) -> None:
        """Only this loop answers, so no wait can end while its runner is being given a job."""
        loop = asyncio.get_running_loop()

        def wake() -> None:
            loop.call_soon_threadsafe(self.changed.set)

        self.context.database.listeners[queue.TOPIC] = wake
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.changed.wait(), LOOK_SECONDS)
            self.changed.clear()
            now = time.monotonic()
            expired = [
                each for each, (end, _) in self.waiting.items() if self.closing or end <= now
            ]
            try:
                await self._hand_out()
            except Exception as error:  # noqa: BLE001 - the loop must outlive any fault
                log_fault("leasing", error)
                await asyncio.sleep(1)
            for runner in expired:
                self._answer(runner, None)

    async def _hand_out(self) -> None:
        while self.waiting and not self.closing:
            given = await asyncio.to_thread(dispatch.assign, self.context, list(self.waiting))
            if given is None:
                return
            self._answer(*given)

    def _answer(self, runner: Runner, lease: Lease | None) -> None:
        """If the runner has just hung up, its lease expires as any other does."""
        _, answer = self.waiting.pop(runner, (0, None))
        if answer and not answer.done():
            answer.set_result(lease)
