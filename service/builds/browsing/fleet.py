"""The runners, and the jobs that wait for them."""

import functools
import statistics
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from service.builds.dispatch import suits
from service.store import queue
from service.store.builds import Attempt, Job, StoredMeasurement
from service.store.database import Database
from service.store.queue import Runner
from service.words import plural

REMEMBERED_SECONDS = 7 * 24 * 3600  # a runner that has gone is listed for so long
MOST_RUNNERS, MOST_WAITING = 200, 100
ATTEMPTS_SEARCHED = 5000  # the newest
ROWS_FOR_NOISE = 200


@dataclass(frozen=True)
class Machine:
    runner: Runner
    health: str  # busy, idle, faulty or gone
    jobs: list[Job]  # those that it is running, of the repositories that may be seen
    noise: float | None
    noise_job: int | None

    @property
    def gpu(self) -> str:
        tags = self.runner.offer.tags
        return ", ".join(tag[4:] for tag in tags if tag.startswith("gpu=")) or "GPU"


@dataclass(frozen=True)
class Waiting:
    job: Job
    seconds: float | None  # None: it is not in the queue yet
    reason: str


def machines(
    database: Database, session: Session, seen: Collection[int], everyone: bool
) -> list[Machine]:
    """Unless `everyone`, only those that have run a job of the repositories in `seen`."""
    newest = session.scalar(select(func.max(Attempt.id))) or 0
    lately = select(Attempt.runner, func.max(Attempt.job_id)).group_by(Attempt.runner)
    lately = lately.where(Attempt.id > newest - ATTEMPTS_SEARCHED, Attempt.repository_id.in_(seen))
    served = dict(session.execute(lately).all())
    measuring = lately.join(StoredMeasurement, StoredMeasurement.job_id == Attempt.job_id)
    measured = dict(session.execute(measuring.where(Attempt.ending == "passed")).all())
    running = defaultdict(list)
    leased = select(Attempt.runner, Job).join(Job).where(Attempt.expires_at.is_not(None))
    for name, job in session.execute(leased):
        running[name].append(job)

    now = time.time()
    known = select(Runner).where(Runner.present_until > now - REMEMBERED_SECONDS)
    known = known if everyone else known.where(Runner.name.in_(served))
    found = []
    for runner in session.scalars(known.order_by(Runner.present_until.desc()).limit(MOST_RUNNERS)):
        jobs, job_id = running[runner.name], measured.get(runner.name)
        present = "faulty" if runner.offer.fault else "busy" if jobs else "idle"
        health = present if jobs or runner.present_until > now else "gone"
        noise = _noise(database, job_id) if job_id else None
        shown = [job for job in jobs if job.repository_id in seen]
        found.append(Machine(runner, health, shown, noise, job_id))
    return sorted(found, key=lambda each: (each.health == "gone", each.runner.name))


def waiting(session: Session, seen: Collection[int]) -> tuple[list[Waiting], int]:
    """The queued, longest first, then those held back; and how many there are in all."""
    held = Job.state.in_(("queued", "waiting")), Job.repository_id.in_(seen)
    jobs = select(Job).where(*held).order_by(Job.state, Job.id).limit(MOST_WAITING)
    runners, now = queue.present_runners(session), time.time()
    able = {
        (line.repository_id, line.demand.text): sum(suits(runner, line) for runner in runners)
        for line in queue.lines(session)
    }
    found = []
    for job in session.scalars(jobs):
        count = able.get((job.repository_id, job.demand))
        busy = f"{plural(count, 'runner')} could take it, once free" if count else ""
        seconds = now - job.queued_at if job.state == "queued" and job.queued_at else None
        found.append(Waiting(job, seconds, job.message or busy or "no runner can take it"))
    return found, session.scalars(select(func.count()).where(*held)).one()


def usual_wait(session: Session, seen: Collection[int]) -> float | None:
    """The median, of the jobs that started last."""
    waits = select(Job.started_at - Job.queued_at).where(Job.repository_id.in_(seen))
    waits = waits.where(Job.started_at >= Job.queued_at).order_by(Job.id.desc())
    found = session.scalars(waits.limit(MOST_WAITING)).all()
    return statistics.median(filter(None, found)) if any(found) else None


@functools.lru_cache(maxsize=2 * MOST_RUNNERS)
def _noise(database: Database, job_id: int) -> float | None:
    """How far processes of the same code differed: a median over benchmarks."""
    with database.read() as session:
        measurement = session.get_one(StoredMeasurement, job_id).measurement
    spreads = []
    for row in measurement.benchmarks[:ROWS_FOR_NOISE]:
        sides = (side for each in row.generations for side in (each.base, each.head))
        own = [np.std(side, ddof=1) / np.mean(side) for side in sides if side[1:] and any(side)]
        spreads += [float(np.median(own))] if own else []
    return statistics.median(spreads) if spreads else None
