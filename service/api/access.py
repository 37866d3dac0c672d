"""Who is asking, and what they may see and do. Routes declare these as parameters."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Path, Request
from fastapi.security import HTTPBearer
from sqlalchemy import ColumnElement, true

from service.api.rates import spend
from service.builds import attempts, signing_in
from service.builds.context import Context
from service.store import repositories, tokens
from service.store.alerts import Alert, Bisection
from service.store.builds import Attempt, Build, Job
from service.store.columns import MAX_ID
from service.store.repositories import NotFound, Repo
from service.store.tokens import Scope, Token

Owned = TypeVar("Owned", Alert, Bisection, Build, Job)

COOKIE = "lockstep_session"
PAGE_HEADER = "x-lockstep-page"

Id = Annotated[int, Path(ge=1, le=MAX_ID)]


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Server = Annotated[Context, Depends(_context)]


async def _presented(
    request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
) -> str | None:
    """A bearer token, or the password of Basic authentication, as git sends it."""
    scheme, _, value = request.headers.get("authorization", "").strip().partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).decode().partition(":")[2]
    return value.strip() or None


Presented = Annotated[str | None, Depends(_presented)]


def unauthorised(problem: str) -> HTTPException:
    return HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})


@dataclass(frozen=True)
class Caller:
    token: Token | None
    granted: signing_in.Grants | None = None  # for someone who signed in through GitHub

    def may(self, scope: Scope, repo: Repo | None = None) -> bool:
        token = self.token
        if repo and self.granted is not None:
            return repo.id in self.granted and Token(scope=self.granted[repo.id]).has(scope)
        return token is not None and token.has(scope) and (not repo or token.reaches(repo.id))

    def require(self, scope: Scope, repo: Repo | None = None) -> Token:
        if self.token is None:
            raise unauthorised(f"send a token with the {scope} scope: `lockstep token create`")
        if not self.may(scope, repo):
            raise HTTPException(403, f"this needs a token with the {scope} scope here")
        return self.token

    def require_admin(self, scope: Scope = Scope.ADMIN) -> Token:
        """Of the whole server."""
        token = self.require(scope)
        if token.repository_id:
            raise HTTPException(403, "this needs a token that is not held to one repository")
        return token

    def sees(self, repo: Repo) -> bool:
        return not repo.private or self.may(Scope.READ, repo)

    @property
    def visible(self) -> ColumnElement[bool]:
        """`sees`, for a query."""
        if not (self.token and self.may(Scope.READ)):
            return ~Repo.private
        if self.granted is not None:
            return ~Repo.private | Repo.id.in_(self.granted)
        held_to = self.token.repository_id
        return ~Repo.private | (Repo.id == held_to) if held_to else true()


def own_address(context: Context, request: Request) -> str:
    return context.settings.public_url or str(request.base_url).rstrip("/")


def require_own_page(request: Request) -> None:
    """No other site can add a header to a request, as this server grants no CORS preflight."""
    site = request.headers.get("sec-fetch-site", "same-origin")
    if PAGE_HEADER not in request.headers or site != "same-origin":
        raise HTTPException(403, "this request did not come from one of this server's pages")


def _caller(context: Server, presented: Presented, request: Request) -> Caller:
    caller = Caller(None)
    if presented is not None:
        with context.database.read() as session:
            caller = Caller(tokens.find(session, presented))
    elif COOKIE in request.cookies:
        if request.method not in ("GET", "HEAD"):
            require_own_page(request)
        caller = Caller(*signing_in.rights(context, request.cookies[COOKIE]))
    spend(request, caller.token)
    if presented is not None and caller.token is None:
        raise unauthorised("this token is unknown or revoked")
    return caller


async def _by_address(request: Request) -> None:
    spend(request)


Who = Annotated[Caller, Depends(_caller)]
Throttled = Depends(_by_address)  # the request rate, for a route that does not take `Who`


def repo_for(context: Context, who: Caller, name: str, scope: Scope = Scope.READ) -> Repo:
    """A private repository that the caller may not see looks like one that does not exist."""
    if scope is not Scope.READ:
        who.require(scope)
    with context.database.read() as session:
        repo = repositories.find(session, name)
    if repo is None or not (who.sees(repo) or who.may(scope, repo)):
        raise NotFound(f"no repository is named {name!r}, or it needs a token that may read it")
    if scope is not Scope.READ:
        who.require(scope, repo)
    return repo


def writer(context: Context, who: Caller, row: Alert | Build) -> str:
    """The caller's name, if they may change this row's repository."""
    return who.require(Scope.WRITE, context.repo(row.repository_id)).name


def _repo(context: Server, who: Who, owner: str, name: str) -> Repo:
    return repo_for(context, who, f"{owner}/{name}")


def unseen(noun: str, row_id: int) -> NotFound:
    return NotFound(f"there is no {noun} {row_id}, or it needs a token that may read it")


def _seen(context: Server, who: Who, table: type[Owned], row_id: int) -> Owned:
    with context.database.read() as session:
        row = session.get(table, row_id)
        if row and who.sees(session.get_one(Repo, row.repository_id)):
            return row
    raise unseen(table.__name__.lower(), row_id)


def _alert(context: Server, who: Who, alert_id: Id) -> Alert:
    return _seen(context, who, Alert, alert_id)


def _bisection(context: Server, who: Who, bisection_id: Id) -> Bisection:
    return _seen(context, who, Bisection, bisection_id)


def _build(context: Server, who: Who, build_id: Id) -> Build:
    return _seen(context, who, Build, build_id)


def _job(context: Server, who: Who, job_id: Id) -> Job:
    return _seen(context, who, Job, job_id)


def _attempt(context: Server, presented: Presented, request: Request) -> Attempt:
    with context.database.read() as session:
        if attempt := presented and attempts.find(session, presented):
            request.state.caller, request.state.job = attempt.runner, attempt.job_id
            return attempt
    spend(request)
    raise unauthorised("this needs the token of a lease")


def _live_attempt(attempt: Annotated[Attempt, Depends(_attempt)]) -> Attempt:
    if attempt.expires_at is None:
        raise attempts.Stale
    return attempt


SeenRepo = Annotated[Repo, Depends(_repo)]
SeenAlert = Annotated[Alert, Depends(_alert)]
SeenBisection = Annotated[Bisection, Depends(_bisection)]
SeenBuild = Annotated[Build, Depends(_build)]
SeenJob = Annotated[Job, Depends(_job)]
OwnAttempt = Annotated[Attempt, Depends(_attempt)]
LiveAttempt = Annotated[Attempt, Depends(_live_attempt)]
