"""Fills a real server's history: by uploads, or by a scripted runner with set timings."""

import json
import random
import time

import pytest

from tests.support.service import until

API = "/api/repos/acme/kernels"


def result_file(values):
    """A value is a time in ns, or a value and its unit."""
    pairs = {name: v if isinstance(v, tuple) else (v, "ns") for name, v in values.items()}
    rows = [{"name": name, "value": value, "unit": unit} for name, (value, unit) in pairs.items()]
    return json.dumps(rows).encode()


class History:
    def __init__(self, service, repo):
        self.service, self.repo = service, repo
        self.root = repo.commit({"README.md": "Kernels"})
        self.hub = service.add(repo)
        self.noise = random.Random(0)
        service.start()  # its first look at GitHub must not find the test's commits, and build them
        until(lambda: not self._pending("watch", "facts", due=True), "the server's first look")

    def commits(self, count):
        return [self.repo.commit(message=f"Change {number}") for number in range(count)]

    def send(self, commit, *files, token=True, **query):
        files = [result_file(each) if isinstance(each, dict) else each for each in files]
        return self.service.request(
            "POST",
            f"{API}/uploads",
            token=token,
            params={"job": "bench", "commit": commit} | query,
            files=[("file", (f"file{number}", data)) for number, data in enumerate(files)],
        )

    def upload(self, commit, *files, **query):
        """Returns the build's report."""
        response = self.send(commit, *files, **query)
        assert response.status_code == 201, response.text
        return self.service.report({"id": response.json()["build"]})

    def fill(self, commits, **times):
        for commit in commits:
            noisy = {name: ns * self.noise.gauss(1, 0.001) for name, ns in times.items()}
            assert self.send(commit, noisy).status_code == 201

    def measure(self, lease, costs, device="Test card", slowness=1):
        """Ends a lease. `costs` gives a commit's time for each benchmark."""
        from service.analysis.environment import Environment
        from service.analysis.measurement import Generation, Measured, Measurement

        def side(source, name):
            ns = costs(source.commit)[name] * slowness
            return [ns * self.noise.gauss(1, 0.001) for _ in range(4)]

        rows = [
            Measured(
                name,
                generations=[
                    Generation(stage, side(lease.base, name), side(lease.head, name))
                    for stage in range(2)
                ],
            )
            for name in costs(lease.head.commit)
            if lease.spec.keyword in name
        ]
        machine = Environment("cuda", device)
        assert lease.finish(measurement=Measurement(rows, machine, machine)).is_success

    def settle(self):
        """Waits until the server has drawn every conclusion from what it was sent."""
        kinds = "record", "examine", "alert", "alert-webhook"
        until(lambda: not self._pending(*kinds), "the history to be examined")

    def _pending(self, *kinds, due=False):
        from sqlalchemy import select

        from service.store.tasks import Task

        found = select(Task.kind).where(Task.kind.in_(kinds))
        with self.service.database.read() as session:
            return session.scalar(found.where(Task.due_at <= time.time()) if due else found)

    def series(self, name, **query):
        self.settle()
        [found] = self.service.get(f"{API}/series", benchmark=name, **query)["items"]
        return self.service.get(f"/api/series/{found['id']}")

    def alerts(self, **query):
        self.settle()
        return self.service.get(f"{API}/alerts", **query)["items"][::-1]


@pytest.fixture
def history(service, repo):
    return History(service, repo)
