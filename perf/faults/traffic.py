"""Pushes and pull requests, whose webhooks come late, twice and out of order."""

import heapq
import itertools
import time
from collections import Counter
from dataclasses import dataclass

import httpx

from tests.support.pipelines import branch
from tests.support.repos import Repo

# Each attempt stamps its log, its artifact and its one test alike, so mixing two up would show.
PROJECT = {
    "lockstep.toml": """
        [jobs.test]
        run = "sh test.sh"
        junit = ["junit.xml"]
        artifacts = ["stamp"]
    """,
    "test.sh": """
        od -An -N8 -tx8 /dev/urandom | tr -d ' \\n' > stamp
        echo "stamp: $(cat stamp)"
        echo "<testsuite><testcase name='$(cat stamp)'/></testsuite>" > junit.xml
        sleep 0.5
        test ! -e broken
    """,
}
LATEST_SECONDS = 2


@dataclass(frozen=True)
class Change:
    """A commit that must end with one build. A pull request's earlier pushes need none."""

    hub: object
    head: str
    pull_request: int | None
    conclusion: str


class Traffic:
    def __init__(self, service, repositories, chance):
        self.http, self.chance = service.http, chance
        self.projects, self.changes, self.sent = [], [], Counter()
        self.unsent, self.numbers = [], itertools.count()
        for number in range(repositories):
            repo = Repo(service.folder / f"project-{number}")
            repo.commit(PROJECT)
            self.projects.append((repo, service.add(repo, f"acme/project-{number}")))

    def make_change(self):
        repo, hub = self.chance.choice(self.projects)
        name = f"change-{len(self.changes)}"
        if self.chance.random() < 0.25:
            repo.git("switch", "--quiet", "main")
            self.changes.append(Change(hub, repo.commit({"main.txt": name}), None, "success"))
            self._announce(hub.push())
            return
        broken = self.chance.random() < 0.1
        head = branch(repo, name, {"broken" if broken else "change.txt": name})
        number = self._announce(hub.open_pull(name)).number
        while self.chance.random() < 0.2:
            head = repo.commit({"again.txt": head})
            self._announce(hub.update_pull(number))
        self.changes.append(Change(hub, head, number, "failure" if broken else "success"))

    def deliver(self, url):
        """Sends what is due. One that is not acknowledged comes again, as an App's does."""
        while self.unsent and self.unsent[0][0] < time.monotonic():
            *_, delivery = heapq.heappop(self.unsent)
            try:
                response = self.http.post(url, content=delivery.body, headers=delivery.headers)
            except httpx.TransportError:
                response = None
            if response is None or response.status_code == 503:
                self.sent["unanswered"] += 1
                self._schedule(delivery, 1)
            else:
                self.sent[response.raise_for_status().json()["status"]] += 1

    def _announce(self, delivery):
        for _ in range(self.chance.choice([1, 1, 2, 3])):
            self._schedule(delivery, self.chance.uniform(0, LATEST_SECONDS))
        return delivery

    def _schedule(self, delivery, delay):
        heapq.heappush(self.unsent, (time.monotonic() + delay, next(self.numbers), delivery))
