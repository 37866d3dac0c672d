"""Durable background work.

A task names something to bring up to date, such as one pull request's comment, and carries no
data. So asking twice is asking once, one thread has it at a time, and a request that arrives while
it runs makes it run again.
"""

import time
import uuid
from collections.abc import Collection
from functools import cache

from sqlalchemy import ColumnElement, Insert, Select, bindparam, case, delete, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.store.columns import Table, owner
from service.store.database import INSERTS, Database, announce, do_last
from service.store.repositories import Repo

TOPIC = "tasks"


class Task(Table):
    __tablename__ = "tasks"

    kind: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    repository_id: Mapped[int | None] = owner("repositories")  # whose share of the threads it uses
    due_at: Mapped[float] = mapped_column(index=True)
    requests: Mapped[int] = mapped_column(default=0)
    claim: Mapped[str | None]
    held_until: Mapped[float] = mapped_column(default=0)  # by a claim, or a pause after a failure
    failures: Mapped[int] = mapped_column(default=0)
    error: Mapped[str] = mapped_column(default="")


# Built once: making such a statement takes longer than running it.
HASTEN = (
    update(Task)
    .filter_by(kind=bindparam("its_kind"), key=bindparam("its_key"))
    .values(requests=Task.requests + 1)
)


@cache
def _asking(dialect: str) -> Insert:
    adding = INSERTS[dialect](Task)
    due = adding.excluded.due_at
    sooner = case((Task.due_at < due, Task.due_at), else_=due)
    return adding.on_conflict_do_update(
        index_elements=[Task.kind, Task.key], set_={"requests": Task.requests + 1, "due_at": sooner}
    )


def request(
    session: Session, kind: str, key: int | str, repository_id: int | None = None, delay: float = 0
) -> None:
    """Asks for the task as part of the transaction, to run in `delay` seconds or sooner."""
    row = {"kind": kind, "key": str(key), "repository_id": repository_id}

    def write() -> None:
        due = {"due_at": time.time() + delay}
        session.connection().execute(_asking(session.get_bind().dialect.name), row | due)

    # Written last and in one order, so that two transactions cannot deadlock over tasks.
    do_last(session, (kind, str(key), delay), write)
    if not delay:  # else the next look finds it, and waking now would only slow the caller
        announce(session, TOPIC)


def hasten(session: Session, kind: str, key: int | str) -> None:
    """Makes the task due now, if it has been asked for."""

    def write() -> None:
        named = {"its_kind": kind, "its_key": str(key), "due_at": time.time()}
        if session.connection().execute(HASTEN, named).rowcount:
            announce(session, TOPIC)

    do_last(session, (kind, str(key), -1), write)


def claim(database: Database, seconds: float, busy: Collection[int] = ()) -> Task | None:
    """The task that has been due longest, leaving out those of the `busy` repositories."""
    with database.read() as session:
        if session.execute(_next(busy)).first() is None:
            return None
    with database.write() as session:
        task = session.scalar(_next(busy).with_for_update(skip_locked=True))
        if task:
            task.claim, task.held_until = uuid.uuid4().hex, time.time() + seconds
        return task


def renew(session: Session, task: Task, seconds: float) -> None:
    session.execute(update(Task).where(_held(task)).values(held_until=time.time() + seconds))


def finish(session: Session, task: Task, again_in: float | None = None) -> None:
    now = time.time()
    not_asked_again = Task.requests == task.requests
    done = delete(Task).where(_held(task), not_asked_again).returning(Task.key)
    if again_in is not None or session.scalar(done) is None:
        due = case((not_asked_again, now + (again_in or 0)), else_=now)
        _release(session, task, held_until=0, failures=0, error="", due_at=due)


def fail(session: Session, task: Task, error: str, pause: float) -> None:
    _release(session, task, held_until=time.time() + pause, failures=task.failures + 1, error=error)


def _release(session: Session, task: Task, **values: object) -> None:
    """A thread that outlived its claim may have undone its successor's work, so it asks again."""
    released = update(Task).where(_held(task)).values(claim=None, **values).returning(Task.key)
    if session.scalar(released) is not None:
        return
    if task.repository_id is None or session.get(Repo, task.repository_id) is not None:
        request(session, task.kind, task.key, task.repository_id)


def _held(task: Task) -> ColumnElement[bool]:
    return (Task.kind == task.kind) & (Task.key == task.key) & (Task.claim == task.claim)


def _next(busy: Collection[int]) -> Select[Task]:
    now = time.time()
    return (
        select(Task)
        .where(Task.due_at <= now, Task.held_until <= now)
        .where(Task.repository_id.is_(None) | Task.repository_id.not_in(busy))
        .order_by(Task.due_at)
        .limit(1)
    )
