"""One run: changes flow in as builds end, and faults strike at seeded points along the way."""

import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass

from sqlalchemy import func, select

from perf.faults import checks
from perf.faults.fleet import Fleet
from perf.faults.traffic import Traffic
from service.store.builds import Attempt, Build
from service.store.database import Unavailable

# Builds for each time that the fault strikes. Each strikes at least once.
RARITY = {
    Fleet.kill_runner: 10,
    Fleet.kill_server: 30,
    Fleet.kill_every_server: 250,
    Fleet.restart_postgres: 100,
    Fleet.crash_postgres: 160,
}
SPOILED_SHARE = 0.1  # of requests to GitHub
MOST_ATTEMPTS = 10  # one job may well be struck three times here, which by default is an error


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    builds: int = 500
    runners: int = 20
    repositories: int = 5
    lease_seconds: float = 10
    most_seconds: float = 1800


def drive(service, plan):
    """Returns the changes that were made, and counts of what happened, by heading."""
    deadline = time.monotonic() + plan.most_seconds
    service.env["LOCKSTEP_LEASE_SECONDS"] = str(plan.lease_seconds)
    service.env["LOCKSTEP_MAX_ATTEMPTS"] = str(MOST_ATTEMPTS)
    service.env["LOCKSTEP_MAIN_BACKLOG"] = str(plan.builds)  # so that no build spans commits
    traffic = Traffic(service, plan.repositories, random.Random(plan.seed))
    _spoil_github(service.github, plan)
    with (
        closing(Fleet(service, plan.runners, plan.lease_seconds)) as fleet,
        ThreadPoolExecutor(1) as pool,
    ):
        strikes = Strikes(fleet, traffic, plan)
        striking = pool.submit(strikes.run)
        try:
            while time.monotonic() < deadline and not (striking.done() and striking.exception()):
                traffic.deliver(f"{fleet.balancer.url}/webhook")
                with suppress(Unavailable):
                    _top_up(service, traffic, plan, strikes.allowed)
                    all_in = striking.done() and not traffic.unsent
                    if all_in and not any(checks.stuck(service, traffic.changes, time.time())):
                        break
                time.sleep(0.2)
        finally:
            strikes.over.set()
        striking.result()
    return traffic.changes, {"Faults": fleet.struck, "Webhooks": traffic.sent} | _counts(service)


def _spoil_github(github, plan):
    for fault in ("500", "403", "429"):
        github.fail(fault, "POST .*/statuses")
    github.fail("drop", "POST .*/comments", times=1 + plan.builds // 25)
    github.fail_at_random(plan.seed, SPOILED_SHARE, wait=1)


def _top_up(service, traffic, plan, allowed):
    """Keeps every runner busy, with a queue behind them, but does not outrun the faults."""
    with service.database.read() as session:
        ended = session.scalar(select(func.count()).where(Build.finished_at.is_not(None)))
    if len(traffic.changes) < min(allowed, ended + 2 * plan.runners):
        traffic.make_change()


class Strikes:
    """The faults, in a seeded order, spread evenly over the changes."""

    def __init__(self, fleet, traffic, plan):
        self.fleet, self.traffic, self.plan = fleet, traffic, plan
        self.allowed = 0  # changes, until the next fault has struck
        self.over = threading.Event()

    def run(self):
        builds, chance = self.plan.builds, random.Random(self.plan.seed)
        faults = [each for each, rarity in RARITY.items() for _ in range(max(1, builds // rarity))]
        chance.shuffle(faults)
        for position, fault in enumerate(faults, 1):
            self.allowed = position * builds // len(faults)
            self._wait(lambda: len(self.traffic.changes) >= self.allowed, self.plan.most_seconds)
            self._wait(self.fleet.working, self.plan.lease_seconds)  # so that it hits something
            if not self.over.is_set():
                fault(self.fleet, chance)

    def _wait(self, condition, seconds):
        deadline = time.monotonic() + seconds
        while not (condition() or time.monotonic() > deadline or self.over.wait(0.05)):
            pass


def _counts(service):
    with service.database.read() as session:
        builds = Counter(session.scalars(select(Build.state)))
        attempts = Counter(session.scalars(select(Attempt.ending)))
    replies = Counter(_reply(line) for line in service.github.requests)
    return {"GitHub's replies": replies, "Builds": builds, "Attempts": attempts}


def _reply(line):
    status = line.rpartition(" ")[2]
    if status == "-":
        return "none, to a new comment" if re.match("POST .*/comments", line) else "none"
    return "good" if status < "400" else status
