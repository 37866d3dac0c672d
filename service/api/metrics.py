"""Prometheus metrics: this process's requests, and the state that all servers share."""

import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from service.store import queue
from service.store.builds import Attempt, Build, BuildState, Job
from service.store.database import Database
from service.store.deliveries import Delivery
from service.store.repositories import Repo
from service.store.tasks import Task

BUCKETS = (0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
RECENT_ATTEMPTS = 100


class Metrics:
    def __init__(self, database: Database) -> None:
        self.registry = CollectorRegistry()
        self.requests = Counter(
            "lockstep_requests",
            "Requests that this process answered",
            ["method", "route", "status"],
            registry=self.registry,
        )
        self.durations = Histogram(
            "lockstep_request_seconds",
            "Time to the end of the reply",
            ["route"],
            buckets=BUCKETS,
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(Stored(database))


class Stored(Collector):
    """Read at each scrape. Every query is of unfinished or recent rows, whatever the history."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def collect(self) -> Iterable[Metric]:
        with self.database.read() as session:
            return [*_by_repository(session), *_fleet(session), *_tasks(session)]


def _by_repository(session: Session) -> Iterator[Metric]:
    names = dict(session.execute(select(Repo.id, Repo.name)).all())

    def each(name: str, meaning: str, figure: Any, owner: Any, *where: Any) -> Metric:
        rows = select(owner, figure).where(owner.in_(names), *where).group_by(owner)
        found: dict[int, float] = dict(session.execute(rows).all())
        values = [(names[id], found.get(id, 0)) for id in names]
        return _gauge(name, meaning, "repository", values)

    count, waited = func.count(), time.time() - func.min(Job.queued_at)
    queued, running = Job.state == "queued", Job.state == "running"
    is_open, pending = Build.state == BuildState.OPEN, Delivery.due_at >= 0
    yield each("open_builds", "Builds that have not ended", count, Build.repository_id, is_open)
    yield each("queued_jobs", "Jobs that wait for a runner", count, Job.repository_id, queued)
    yield each("running_jobs", "Jobs that a runner has", count, Job.repository_id, running)
    yield each("queue_wait_seconds", "The longest such wait", waited, Job.repository_id, queued)
    yield each("pending_deliveries", "Events not acted on", count, Delivery.repository_id, pending)


def _fleet(session: Session) -> Iterator[Metric]:
    working = set(session.scalars(select(Attempt.runner).where(Attempt.expires_at >= 0)))
    states = Tally(
        "faulty" if each.offer.fault else "busy" if each.name in working else "idle"
        for each in queue.present_runners(session)
    )
    by_state = [(state, states[state]) for state in ("idle", "busy", "faulty")]
    yield _gauge("runners", "Connected runners", "state", by_state)
    ended = select(Attempt.ending).where(Attempt.ending.is_not(None)).order_by(Attempt.id.desc())
    endings = Tally(session.scalars(ended.limit(RECENT_ATTEMPTS)))
    meaning = f"How the last {RECENT_ATTEMPTS} attempts ended"
    yield _gauge("recent_attempts", meaning, "ending", endings.items())


def _tasks(session: Session) -> Iterator[Metric]:
    now = time.time()
    failing = select(Task.kind, func.count()).where(Task.failures > 0).group_by(Task.kind)
    meaning = "Background work that waits for another try"
    yield _gauge("failing_tasks", meaning, "kind", session.execute(failing))
    unclaimed = Task.due_at <= now, Task.held_until <= now, Task.failures == 0
    oldest = session.scalar(select(func.min(Task.due_at)).where(*unclaimed)) or now
    meaning = "How long due background work has waited for a thread"
    yield GaugeMetricFamily("lockstep_task_wait_seconds", meaning, now - oldest)


def _gauge(name: str, meaning: str, label: str, values: Iterable[Sequence[Any]]) -> Metric:
    family = GaugeMetricFamily(f"lockstep_{name}", meaning, labels=[label])
    for labelled, value in values:
        family.add_metric([labelled], value)
    return family
