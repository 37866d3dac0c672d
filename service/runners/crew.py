"""Workers that are alive together, and take turns."""

import itertools
import os
import random
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import psutil

from service.analysis.slices import ProcessValues, process_values
from service.errors import LockstepError
from service.protocol.measure import MeasureRequest
from service.reports.text import one_line
from service.runners.machine import Machine
from service.runners.workers import START_TIMEOUT, Reply, Role, Worker

PATIENCE_SECONDS = 120.0  # for a whole measurement


class CannotStart(LockstepError):
    def __init__(self, role: Role, reply: Reply) -> None:
        super().__init__(f"the {role.name}'s worker would not start: {reply['broken']}")
        self.role, self.reply = role, reply


class Failed(Exception):
    """A benchmark broke, or skipped itself, in one worker."""

    def __init__(self, role: Role, reply: Reply) -> None:
        self.role, self.reply = role, reply


@dataclass(frozen=True)
class Slicing:
    fewest_rounds: int
    most_rounds: int
    settled: float  # the error in a process's value at which rounds may stop
    seconds: float
    settle: bool  # whether each slice begins with untimed calls
    pinned: bool
    timeout: float


class Crew:
    def __init__(self, request: MeasureRequest, machine: Machine) -> None:
        self.request, self.machine = request, machine
        self.workers: list[Worker] = []
        self.scouts = False
        self.cores = os.sched_getaffinity(0)
        self.core: int | None = None
        self.patience = PATIENCE_SECONDS
        self.crowded_slices = 0  # those that had to be kept

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.replace([])

    def replace(self, roles: Sequence[Role], scouts: bool = False) -> None:
        """The driver is slow to tear down contexts, so the new workers load meanwhile."""
        self.scouts, self.core = scouts, None
        old = self.workers[:]
        for worker in old:
            worker.kill()
        if self.machine.exclusive:
            self._close(old)
        for role in roles:
            self.workers.append(Worker(self.request, role, scouts))
        self._close(old)
        self.machine.observe_idle()

    def _close(self, old: list[Worker]) -> None:
        while old:
            self.workers.remove(worker := old.pop())
            worker.close()

    def renew(self, roles: Sequence[Role], scouts: bool = False) -> None:
        """Fresh workers, ready to time."""
        self.replace(roles, scouts)
        self.start(self.workers)

    def greet(self, worker: Worker) -> None:
        _check_start(worker, worker.greet())

    def start(self, workers: Sequence[Worker]) -> None:
        """Open the device."""
        for worker in workers:
            self.greet(worker)
        for worker, reply in zip(workers, self.ask(workers, "start", START_TIMEOUT), strict=True):
            _check_start(worker, reply)

    def mend(self) -> None:
        """Replace the workers that a benchmark has ended."""
        fresh = []
        for index, worker in enumerate(self.workers):
            if worker.ended:
                self.workers[index] = Worker(self.request, worker.role, self.scouts)
                fresh.append(self.workers[index])
                worker.close()
        self.start(fresh)

    def playing(self, role: Role) -> list[Worker]:
        return [worker for worker in self.workers if worker.role == role]

    def release(self, workers: Sequence[Worker], timeout: float) -> None:
        self.ask([each for each in workers if not each.ended], "release", timeout)
        self.mend()

    def ask(
        self, workers: Sequence[Worker], do: str, timeout: float, **arguments: object
    ) -> list[Reply]:
        """All at once, on every core. In a new order each time, so that no side is always first."""
        for worker in random.sample(workers, len(workers)):
            worker.send(do, **arguments)
        return [worker.receive(timeout) for worker in workers]

    def prepare(self, workers: Sequence[Worker], name: str, timeout: float) -> None:
        shared = timeout * len(workers)  # they all want the cores and the device at once
        replies = self.ask(workers, "prepare", shared, name=name, check=False)
        for worker, reply in zip(workers, replies, strict=True):
            _check(worker, reply)

    def take_slices(self, workers: Sequence[Worker], slicing: Slicing) -> ProcessValues:
        """Rounds of a slice each, in a new order every time, until the values have settled."""
        slices: list[tuple[int, float, float]] = []
        with self._taking_turns(workers, slicing.pinned):
            for rounds in itertools.count(1):
                for index in random.sample(range(len(workers)), len(workers)):
                    reply = self._slice_alone(workers[index], slicing)
                    slices.append((index, reply["time"], reply.get("steady") or reply["time"]))
                if rounds >= slicing.fewest_rounds:
                    values = process_values(*map(np.array, zip(*slices, strict=True)))
                    if values.error <= slicing.settled or rounds >= slicing.most_rounds:
                        break
        return values

    def _slice_alone(self, worker: Worker, slicing: Slicing) -> Reply:
        """Waits out another program's bursts on the card, for as long as patience lasts."""
        began = time.monotonic()
        reply = _slice(worker, slicing)
        if reply.get("crowded"):
            clear = 0  # the first clear slice may have begun within the burst
            while clear < 2 and time.monotonic() - began < self.patience:
                reply = _slice(worker, slicing)
                clear = 0 if reply.get("crowded") else clear + 1
            self.patience -= time.monotonic() - began
            self.crowded_slices += clear < 2
        return reply

    @contextmanager
    def _taking_turns(self, workers: Sequence[Worker], pinned: bool) -> Iterator[None]:
        if self.core is None:
            self.core = _idle_core(self.cores)
        cores = {self.core} if pinned else self.cores
        try:
            for worker in self.workers:
                worker.pause()
            for worker in workers:
                worker.run_on(cores)
            # Sharing their core keeps it awake between slices, and its clock steady.
            os.sched_setaffinity(0, cores)
            yield
        finally:
            os.sched_setaffinity(0, self.cores)
            for worker in self.workers:
                worker.run_on(self.cores)
                worker.resume()


def _slice(worker: Worker, slicing: Slicing) -> Reply:
    worker.send("time", seconds=slicing.seconds, settle=slicing.settle)
    worker.resume()
    reply = worker.receive(slicing.timeout)
    worker.pause()
    return _check(worker, reply, needs="time")


def _check_start(worker: Worker, reply: Reply) -> None:
    if "broken" in reply:
        show_output(worker)
        raise CannotStart(worker.role, reply)


def show_output(worker: Worker) -> None:
    for line in worker.take_output().splitlines():
        print(f"[{worker.role.name}] {one_line(line, 500)}", file=sys.stderr)


def _check(worker: Worker, reply: Reply, needs: str | None = None) -> Reply:
    if "broken" in reply or "skipped" in reply:
        show_output(worker)
        raise Failed(worker.role, reply)
    if needs and needs not in reply:
        raise Failed(worker.role, {"broken": f"its worker's reply has no {needs!r}"})
    return reply


def _idle_core(allowed: set[int]) -> int:
    """At random among the idlest, so that measurements on a host's other cards keep apart."""
    load = dict(enumerate(psutil.cpu_percent(0.02, percpu=True)))
    return min(allowed, key=lambda core: (load.get(core, 0), random.random()))
