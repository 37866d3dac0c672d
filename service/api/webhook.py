"""Where GitHub posts."""

from collections.abc import Mapping

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from service.api import bodies
from service.api.access import Server
from service.builds import inbox
from service.builds.context import Context
from service.github import events, webhook
from service.github.errors import BadSignature
from service.store import repositories, tasks

router = APIRouter(tags=["GitHub"])


@router.post("/webhook", status_code=202)
async def receive(context: Server, request: Request) -> dict[str, str]:
    """Stores a signed delivery, to be acted on afterwards."""
    signed = "x-hub-signature-256" in request.headers
    body = await bodies.read(request, webhook.MAX_BODY) if signed else b""
    async with request.app.state.webhook_turns:
        return {"status": await run_in_threadpool(_store, context, request.headers, body)}


def _store(context: Context, headers: Mapping[str, str], body: bytes) -> str:
    delivery = _verified(context, headers, body)
    event = next(iter(delivery.events), None)
    if event is None or isinstance(event, events.Installation) or event.repository is None:
        return "ignored"
    with context.database.write() as session:
        repo = repositories.named(session, event.repository)
        if not repo.on_github:  # it was added by URL, and now turns out to be there
            repo.on_github = True
            tasks.request(session, "watch", repo.id, repo.id)
        return "stored" if inbox.store(session, repo, [delivery]) else "repeated"


def _verified(context: Context, headers: Mapping[str, str], body: bytes) -> events.Delivery:
    """Signed with the configured secret, or with the one that GitHub made for the App."""
    configured = context.settings.webhook_secret
    try:
        return webhook.receive(headers, body, configured.get_secret_value() if configured else None)
    except BadSignature:
        if secret := (context.app() or {}).get("webhook_secret"):
            return webhook.receive(headers, body, secret)
        raise
