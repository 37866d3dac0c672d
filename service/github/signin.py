"""Signing in with GitHub: the OAuth web flow of an App or an OAuth app."""

from urllib.parse import urlencode

from pydantic import BaseModel

from service.github import payloads
from service.github.client import GitHub
from service.github.errors import Refused
from service.github.rest import Fixed, Rest


class Exchange(BaseModel):
    access_token: str | None = None
    error: str = "no token"
    error_description: str | None = None


def authorize_url(github: GitHub, client_id: str, redirect_url: str, state: str) -> str:
    """Asks for no scope: we only learn who it is, and `Repository.permission` says the rest."""
    query = {"client_id": client_id, "redirect_uri": redirect_url, "state": state}
    return f"{github.site_url}/login/oauth/authorize?{urlencode(query)}"


def identify(
    github: GitHub, client_id: str, client_secret: str, redirect_url: str, code: str
) -> str:
    """The login of who came back with `code`. Their token is not kept."""
    site = Rest(github.http, github.site_url, Fixed(None))
    body = {
        "client_id": client_id,
        "client_secret": client_secret,
        "redirect_uri": redirect_url,
        "code": code,
    }
    response = site.request(
        "POST", "/login/oauth/access_token", body, headers={"Accept": "application/json"}
    )
    exchange = site.read(Exchange, response)
    if not exchange.access_token:  # refusals come with status 200
        cause = exchange.error_description or exchange.error
        raise Refused(f"GitHub refused the sign-in: {cause}", 401)
    return github.as_user(exchange.access_token).get(payloads.User, "/user").login
