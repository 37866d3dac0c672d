"""Creates the GitHub App from a manifest, in a browser."""

import secrets
import time
from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse

from service.api import bodies
from service.api.access import Caller, Server, Throttled, own_address
from service.builds.context import APP, Context
from service.errors import LockstepError
from service.github import manifest
from service.reports.text import render
from service.store import state, tokens

PENDING = "github-app-setup"  # remembered: the digest of the state that GitHub must send back
VALID_SECONDS = 3600
HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY"}

router = APIRouter(prefix="/setup/github", include_in_schema=False, dependencies=[Throttled])


@router.get("")
def ask() -> Response:
    return HTMLResponse(render("github_app.html", form=None), headers=HEADERS)


@router.post("")
async def begin(context: Server, request: Request) -> Response:
    """The token is typed into the form, so another site cannot make this request for anyone."""
    body = await bodies.read(request, bodies.MAX_MESSAGE)
    fields = dict(parse_qsl(body.decode(errors="replace")))
    form = await run_in_threadpool(_form, context, own_address(context, request), fields)
    return HTMLResponse(render("github_app.html", form=form), headers=HEADERS)


@router.get("/done")
def finish(context: Server, code: str, request: Request) -> Response:
    with context.database.read() as session:
        digest, expires = state.recall(session, PENDING) or (None, 0)
    if digest != tokens.digest(request.query_params.get("state", "")) or expires < time.time():
        raise HTTPException(403, "this link is used up or out of date; begin at /setup/github")
    app = manifest.convert(context.github(), code)
    with context.database.write() as session:
        state.remember(session, APP, app.model_dump())
        state.remember(session, PENDING, None)
    return RedirectResponse(app.install_url, 303)


def _form(context: Context, address: str, fields: dict[str, str]) -> manifest.Form:
    with context.database.read() as session:
        Caller(tokens.find(session, fields.get("token", "").strip())).require_admin()
    if context.settings.github_app_id:
        raise LockstepError("this server's App is set by LOCKSTEP_GITHUB_APP_ID; unset that first")
    nonce = secrets.token_urlsafe()
    with context.database.write() as session:
        state.remember(session, PENDING, [tokens.digest(nonce), time.time() + VALID_SECONDS])
    return manifest.form(
        context.github(),
        public_url=address,
        webhook_url=f"{address}/webhook" if context.settings.public_url else None,
        redirect_url=f"{address}/setup/github/done",
        sign_in_url=f"{address}/sign-in/github",
        state=nonce,
        organization=fields.get("organization", "").strip() or None,
    )
