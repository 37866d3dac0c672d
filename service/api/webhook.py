"""Where GitHub posts."""

import asyncio
import functools
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from fastapi import APIRouter, FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.orm import Session

from service.api import bodies
from service.builds import inbox
from service.builds.context import Context
from service.errors import LockstepError
from service.github import events, webhook
from service.github.errors import BadSignature
from service.store import repositories, tasks

LARGEST_BATCH = 100

Outcome = str | LockstepError


@dataclass(eq=False)
class Arrival:
    headers: Mapping[str, str]
    body: bytes


class Intake:
    """What arrives during one transaction shares the next.

    So a burst takes one thread and one connection, and waits for the disk once a batch.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.waiting: dict[Arrival, Outcome | None] = {}
        self.turn = asyncio.Lock()

    async def store(self, arrival: Arrival) -> str:
        self.waiting[arrival] = None
        try:
            async with self.turn:
                if self.waiting[arrival] is None:
                    batch = [each for each, outcome in self.waiting.items() if outcome is None]
                    done = await run_in_threadpool(_store, self.context, batch[:LARGEST_BATCH])
                    self.waiting |= {each: done[each] for each in done if each in self.waiting}
        finally:
            outcome = self.waiting.pop(arrival)
        if isinstance(outcome, LockstepError):
            raise outcome
        assert outcome
        return outcome


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.intake = Intake(app.state.context)
    yield


router = APIRouter(tags=["GitHub"], lifespan=_lifespan)


@router.post("/webhook", status_code=202)
async def receive(request: Request) -> dict[str, str]:
    """Stores a signed delivery, to be acted on afterwards."""
    intake: Intake = request.app.state.intake
    if "x-hub-signature-256" not in request.headers:  # it is refused, so it need not be read
        return {"status": await intake.store(Arrival(request.headers, b""))}
    async with bodies.spooled(request, webhook.MAX_BODY) as body:
        return {"status": await intake.store(Arrival(request.headers, body.read()))}


def _store(context: Context, batch: list[Arrival]) -> dict[Arrival, Outcome]:
    outcomes: dict[Arrival, Outcome] = dict.fromkeys(batch, "ignored")
    by_repository: dict[str, dict[Arrival, events.Delivery]] = defaultdict(dict)
    app = functools.cache(context.app)
    for arrival in batch:
        try:
            delivery = _verified(context, app, arrival)
        except LockstepError as error:
            outcomes[arrival] = error
            continue
        event = next(iter(delivery.events), None)
        if event and event.repository:
            by_repository[event.repository.lower()][arrival] = delivery
    if by_repository:
        with context.database.write() as session:
            for name in sorted(by_repository):
                outcomes |= _store_for(session, name, by_repository[name])
    return outcomes


def _store_for(
    session: Session, name: str, arrived: dict[Arrival, events.Delivery]
) -> dict[Arrival, Outcome]:
    if (repo := repositories.find(session, name)) is None:
        return {arrival: repositories.unknown(name) for arrival in arrived}
    if not repo.on_github:  # it was added by URL, and now turns out to be there
        repo.on_github = True
        tasks.request(session, "watch", repo.id, repo.id)
    # In one order, so that two servers that are given the same deliveries cannot deadlock.
    new = inbox.store(session, repo, sorted(arrived.values(), key=lambda each: each.id))
    outcomes: dict[Arrival, Outcome] = {}
    for arrival, delivery in arrived.items():
        outcomes[arrival] = "stored" if delivery.id in new else "repeated"
        new.discard(delivery.id)
    return outcomes


def _verified(
    context: Context, app: Callable[[], dict[str, str] | None], arrival: Arrival
) -> events.Delivery:
    """Signed with the configured secret, or with the one that GitHub made for the App."""
    configured = context.settings.webhook_secret
    signed_with = functools.partial(webhook.receive, arrival.headers, arrival.body)
    try:
        return signed_with(configured.get_secret_value() if configured else None)
    except BadSignature:
        if secret := (app() or {}).get("webhook_secret"):
            return signed_with(secret)
        raise
