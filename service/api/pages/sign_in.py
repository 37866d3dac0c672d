"""Signing in, with a token or through GitHub, and out."""

import re
import secrets
from urllib.parse import quote, unquote

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from service.api import bodies
from service.api.access import COOKIE, Server, Throttled, own_address, require_own_page
from service.api.pages.rendering import Page, Render, redirect
from service.api.shapes import Text
from service.builds import signing_in
from service.builds.context import Context
from service.errors import LockstepError
from service.github import signin

STATE_COOKIE, STATE_SECONDS = "lockstep_sign_in", 600
LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")  # a browser reads //host and /\host as another site

router = APIRouter(dependencies=[Throttled])
pages = APIRouter(route_class=Page)


class Credentials(BaseModel):
    token: str


@pages.get("/sign-in")
def ask(context: Server, render: Render, next: Text = "/") -> Response:
    has_github = signing_in.github_client(context) is not None
    return render("sign_in.html", next=_local(next), has_github=has_github)


@router.post("/sign-in", dependencies=[Depends(require_own_page)])
async def with_token(context: Server, request: Request) -> Response:
    token = (await bodies.message(request, Credentials)).token
    cookie = await run_in_threadpool(signing_in.with_token, context, token)
    return _set(context, request, Response(status_code=204), COOKIE, cookie, signing_in.LIFETIME)


@pages.get("/sign-in/github/start")
def to_github(context: Server, request: Request, next: Text = "/") -> Response:
    state, (client_id, _) = secrets.token_urlsafe(), _client(context)
    url = signin.authorize_url(context.github(), client_id, _callback(context, request), state)
    remembered = f"{state}.{quote(_local(next), safe='')}"
    return _set(context, request, redirect(url), STATE_COOKIE, remembered, STATE_SECONDS)


@pages.get("/sign-in/github")
def from_github(context: Server, request: Request, code: Text = "", state: Text = "") -> Response:
    expected, _, next = request.cookies.get(STATE_COOKIE, "").partition(".")
    if not (expected and secrets.compare_digest(state.encode(), expected.encode())):
        raise HTTPException(403, "this sign-in began in another browser, or too long ago")
    if not code:
        raise HTTPException(403, "the sign-in was declined on GitHub")
    login = signin.identify(context.github(), *_client(context), _callback(context, request), code)
    response = redirect(_local(unquote(next)))
    response.delete_cookie(STATE_COOKIE)
    cookie = signing_in.with_login(context, login)
    return _set(context, request, response, COOKIE, cookie, signing_in.LIFETIME)


@router.post("/sign-out", dependencies=[Depends(require_own_page)])
def sign_out(context: Server, request: Request) -> Response:
    signing_in.end(context, request.cookies.get(COOKIE, ""))
    response = Response(status_code=204)
    response.delete_cookie(COOKIE)
    return response


def _client(context: Context) -> tuple[str, str]:
    if client := signing_in.github_client(context):
        return client
    raise LockstepError("this server has no GitHub App to sign in with; use a token")


def _callback(context: Context, request: Request) -> str:
    return f"{own_address(context, request)}/sign-in/github"


def _local(path: str) -> str:
    return path if LOCAL_PATH.fullmatch(path) else "/"


def _set(
    context: Context, request: Request, response: Response, name: str, value: str, seconds: int
) -> Response:
    secure = own_address(context, request).startswith("https:")
    response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")
    return response


router.include_router(pages)
