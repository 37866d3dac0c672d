"""The job queue: what waits, which runners ask for it, and the lease."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import orjson
from sqlalchemy import func, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.protocol.runner import LeaseRequest
from service.store import tokens
from service.store.builds import Attempt, Job
from service.store.columns import Packed, Table, owner
from service.store.database import announce, insert

TOPIC = "jobs"


class Runner(Table):
    __tablename__ = "runners"

    token_id: Mapped[int] = owner("tokens", primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    repository_id: Mapped[int | None]  # the only one that its token reaches
    offer: Mapped[LeaseRequest] = mapped_column(Packed(LeaseRequest))
    present_until: Mapped[float]  # it counts as gone after this, unless it holds a lease


@dataclass(frozen=True)
class Demand:
    """What a job asks of a runner. Jobs that ask the same queue as one line, however many wait."""

    tags: list[str]
    gpus: int | None
    trusted: bool
    avoid: list[str]  # runners that have failed it

    @classmethod
    def of(cls, job: Job, avoid: Iterable[str] = ()) -> "Demand":
        return cls(sorted(job.spec.tags), job.spec.gpus, job.trusted, sorted(set(avoid)))

    @property
    def text(self) -> str:
        return orjson.dumps(self).decode()


@dataclass(frozen=True)
class Line:
    repository_id: int
    demand: Demand
    first_job: int


def enqueue(session: Session, job: Job, avoid: Iterable[str] = ()) -> None:
    job.state, job.queued_at, job.message = "queued", time.time(), ""
    job.demand, job.unplaced_since = Demand.of(job, avoid).text, None
    announce(session, TOPIC)


def lines(session: Session) -> list[Line]:
    """In the order of service: repositories take turns, and each one's jobs go oldest first."""
    grouped = (
        select(Job.repository_id, Job.demand, func.min(Job.id))
        .where(Job.state == "queued")
        .group_by(Job.repository_id, Job.demand)
    )
    found = [
        Line(repository_id, Demand(**orjson.loads(demand)), first)
        for repository_id, demand, first in session.execute(grouped)
    ]
    turns = {each: _turn(session, each) for each in {line.repository_id for line in found}}
    return sorted(found, key=lambda line: (turns[line.repository_id], line.first_job))


def lease(session: Session, job_id: int, runner: str, seconds: float) -> tuple[Job, str] | None:
    """The job and the attempt's token, or None if it is no longer queued."""
    now = time.time()
    job = session.scalar(
        update(Job)
        .where(Job.id == job_id, Job.state == "queued")
        .values(state="running", attempt=Job.attempt + 1, started_at=now, message="")
        .returning(Job)
    )
    if job is None:
        return None
    token = tokens.mint("job")
    session.add(
        Attempt(
            job_id=job.id,
            repository_id=job.repository_id,
            number=job.attempt,
            runner=runner,
            token_digest=tokens.digest(token),
            expires_at=now + seconds,
        )
    )
    return job, token


def greet(session: Session, runner: Runner) -> None:
    changing = {"offer": runner.offer, "present_until": runner.present_until}
    session.execute(
        insert(session, Runner)
        .values(token_id=runner.token_id, name=runner.name, repository_id=runner.repository_id)
        .values(changing)
        .on_conflict_do_update(index_elements=[Runner.token_id, Runner.name], set_=changing)
    )


def expect_back(session: Session, name: str, seconds: float) -> None:
    """A runner that has just ended a long job is present, though it has not asked for a while."""
    until = time.time() + seconds
    late = update(Runner).where(Runner.name == name, Runner.present_until < until)
    session.execute(late.values(present_until=until))


def present_runners(session: Session) -> list[Runner]:
    working = select(Attempt.runner).where(Attempt.expires_at.is_not(None))
    present = (Runner.present_until > time.time()) | Runner.name.in_(working)
    return list(session.scalars(select(Runner).where(present).order_by(Runner.name)))


def _turn(session: Session, repository_id: int) -> tuple[int, int]:
    """Fewest jobs running goes first, then longest since it was served."""
    running = select(func.count()).where(Job.state == "running", Job.repository_id == repository_id)
    served = select(func.max(Attempt.id)).where(Attempt.repository_id == repository_id)
    count, last = session.execute(select(running.scalar_subquery(), served.scalar_subquery())).one()
    return count, last or 0
