"""Events from GitHub: stored first, acted on later, and tried again if that fails."""

import hashlib
import time
from collections.abc import Iterable

from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from service.builds import commands, pulls, pushes
from service.builds.context import Context, NotArrived
from service.builds.faults import log_fault, pause_after
from service.errors import LockstepError
from service.git.repository import GitError
from service.github import events
from service.github.errors import GitHubError, Refused
from service.store import deliveries, tasks
from service.store.database import Unavailable
from service.store.repositories import Repo

EVENT: TypeAdapter[events.Event] = TypeAdapter(events.Event)
MOST_TRIES = 12
TURN_SECONDS = 1


def store(session: Session, repo: Repo, arrived: Iterable[events.Delivery]) -> set[str]:
    """The ids of those that brought a new event."""
    encoded, bringers = {}, {}
    for delivery in arrived:
        for position, event in enumerate(delivery.events):
            key = f"{delivery.id}/{position}"
            if isinstance(event, events.Command):  # a webhook and a poll may both bring it
                said = event.model_dump_json(exclude={"repository"}).encode()
                key = hashlib.sha256(said).hexdigest()
            encoded[key], bringers[key] = EVENT.dump_json(event), delivery.id
    if new := deliveries.add(session, repo.id, encoded):
        tasks.request(session, "inbox", repo.id, repo.id)
    return {bringers[key] for key in new}


def drain(context: Context, key: str) -> float | None:
    """Acts on one repository's events, one at a time, until its turn is over."""
    turn_ends = time.monotonic() + TURN_SECONDS
    while time.monotonic() < turn_ends:
        with context.database.read() as session:
            delivery = deliveries.next_due(session, int(key))
        if delivery is None or delivery.event is None or delivery.due_at is None:
            return None
        if delivery.due_at > time.time():
            return delivery.due_at - time.time()
        event, due_at = EVENT.validate_json(delivery.event), None
        try:
            _act(context, context.repo(int(key)), event)
            delivery.error = ""
        except Exception as error:  # noqa: BLE001 - one event must not hold up the rest
            log_fault(f"delivery {delivery.key}", error)
            if _worth_retrying(event, error, delivery.failures):
                due_at = time.time() + pause_after(error, delivery.failures)
            delivery.failures, delivery.error = delivery.failures + 1, str(error)
        delivery.due_at, delivery.event = due_at, delivery.event if due_at else None
        with context.database.write() as session:
            session.add(delivery)
    return 0


def _worth_retrying(event: events.Event, error: Exception, failures: int) -> bool:
    """A commit is built however late. A person's command must not take effect days after."""
    if isinstance(error, Refused) and error.missing:
        return False
    outage = isinstance(error, GitError | GitHubError | Unavailable | OSError)
    if outage and not isinstance(event, events.Command | events.Rerun):
        return True
    final = isinstance(error, LockstepError) and not outage and not isinstance(error, NotArrived)
    return not final and failures < MOST_TRIES


def _act(context: Context, repo: Repo, event: events.Event) -> None:
    match event:
        case events.Push():
            pushes.pushed(context, repo, event)
        case events.MergeGroup():
            pushes.merge_group(context, repo, event)
        case events.PullRequestChanged():
            pulls.changed(context, repo, event)
        case events.Command():
            commands.obey(context, repo, event)
        case events.Rerun():
            commands.rerun_check(context, repo, event)
