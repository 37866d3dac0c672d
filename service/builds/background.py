"""Threads that run the stored tasks. Any number of servers may do so at once."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from service.builds import upkeep
from service.builds.context import Context
from service.builds.faults import log_fault, pause_after
from service.store import tasks
from service.store.tasks import Task

# Brings the task's key up to date. Returns the seconds until it should run again, if it should.
Handler = Callable[[Context, str], float | None]

LOOK_SECONDS = 0.2  # for work that another process asked for; this one's own wakes it at once


class Background:
    def __init__(self, context: Context, handlers: Mapping[str, Handler]) -> None:
        self.context = context
        self.handlers = handlers
        self.running: set[Task] = set()
        self.wake = threading.Event()
        self.stopping = threading.Event()
        self.loops = [threading.Thread(target=loop) for loop in (self._hand_out, self._keep_up)]
        context.database.listeners[tasks.TOPIC] = self.wake.set

    def start(self) -> None:
        for loop in self.loops:
            loop.start()

    def stop(self) -> None:
        """Waits for the tasks in hand. The rest stay stored."""
        self.stopping.set()
        self.wake.set()
        for loop in self.loops:
            loop.join()

    def _hand_out(self) -> None:
        with ThreadPoolExecutor(self.context.settings.task_threads) as pool:
            while not self.stopping.is_set():
                self.wake.clear()
                if task := self._claim():
                    self.running.add(task)
                    pool.submit(self._run, task)
                else:
                    self.wake.wait(LOOK_SECONDS)

    def _claim(self) -> Task | None:
        settings = self.context.settings
        shares = Counter(task.repository_id for task in self.running.copy())
        if shares.total() >= settings.task_threads:
            return None
        served = [each for each in shares if each]
        busy = [each for each in served if shares[each] >= settings.task_threads // 2]
        claim = partial(tasks.claim, self.context.database, settings.lease_seconds)
        try:  # a repository with no thread goes first, however long the others' backlogs are
            return claim(served) or (claim(busy) if served != busy else None)
        except Exception as error:  # noqa: BLE001 - the loop must outlive any fault
            log_fault("looking for tasks", error)
            self.stopping.wait(1)
            return None

    def _run(self, task: Task) -> None:
        database = self.context.database
        try:
            try:
                again_in = self.handlers[task.kind](self.context, task.key)
            except Exception as error:  # noqa: BLE001 - whatever it was, the task is kept
                log_fault(f"{task.kind} {task.key}", error)
                with database.write() as session:
                    tasks.fail(session, task, str(error), pause_after(error, task.failures))
            else:
                with database.write() as session:
                    tasks.finish(session, task, again_in)
        except Exception as error:  # noqa: BLE001 - its claim lapses, and it runs again
            log_fault(f"{task.kind} {task.key}", error)
        finally:
            self.running.discard(task)
            self.wake.set()

    def _keep_up(self) -> None:
        seconds = self.context.settings.lease_seconds
        reachable_since = time.monotonic()
        while not self.stopping.wait(min(1, seconds / 4)):
            try:
                for task in self.running.copy():
                    with self.context.database.write() as session:
                        tasks.renew(session, task, seconds)
                # Runners could not be heard while the server or its database was away.
                listening = time.monotonic() - reachable_since
                if listening > seconds:
                    upkeep.expire_leases(self.context)
                if listening > seconds / 6:
                    upkeep.review_queue(self.context)
            except Exception as error:  # noqa: BLE001 - the loop must outlive any fault
                log_fault("upkeep", error)
                reachable_since = time.monotonic()
