"""Signing a browser in, with a token or through GitHub, and what it may then do."""

import time
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import delete, select, update

from service.builds.context import Context
from service.errors import LockstepError
from service.github.errors import GitHubError
from service.store import tokens
from service.store.repositories import Repo
from service.store.sign_ins import SignIn
from service.store.tokens import Scope, Token

LIFETIME = 14 * 24 * 3600
GRANT_SECONDS = 300  # so long may someone keep a permission that GitHub has taken away
RETRY_SECONDS = 20  # after GitHub did not answer
QUESTIONS_AT_ONCE = 8

Grants = dict[int, Scope]


def github_client(context: Context) -> tuple[str, str] | None:
    """The OAuth client's id and secret, if this server can sign people in through GitHub."""
    settings = context.settings
    if settings.github_client_id and settings.github_client_secret:
        return settings.github_client_id, settings.github_client_secret.get_secret_value()
    app = context.app()
    return (app["client_id"], app["client_secret"]) if app else None


def with_token(context: Context, presented: str) -> str:
    """The cookie's value."""
    with context.database.read() as session:
        token = tokens.find(session, presented.strip())
    if token is None:
        raise LockstepError("this token is unknown or revoked")
    if not token.has(Scope.READ):
        raise LockstepError(f"a token with the {token.scope} scope cannot read; use read or write")
    return _begin(context, SignIn(token_id=token.id))


def with_login(context: Context, login: str) -> str:
    return _begin(context, SignIn(login=login))


def end(context: Context, cookie: str) -> None:
    with context.database.write() as session:
        session.execute(delete(SignIn).filter_by(digest=tokens.digest(cookie)))


def rights(context: Context, cookie: str) -> tuple[Token | None, Grants | None]:
    """Someone from GitHub holds an unstored write token, which their grants then narrow."""
    with context.database.read() as session:
        found = session.get(SignIn, tokens.digest(cookie))
        if found is None or found.expires_at < time.time():
            return None, None
        if found.token_id:
            return session.get(Token, found.token_id), None
    granted = found.granted if found.granted_until > time.time() else _ask_github(context, found)
    return Token(name=found.login, scope=Scope.WRITE), granted


def _begin(context: Context, sign_in: SignIn) -> str:
    cookie, now = tokens.mint("browser"), time.time()
    sign_in.digest, sign_in.expires_at = tokens.digest(cookie), now + LIFETIME
    with context.database.write() as session:
        session.execute(delete(SignIn).where(SignIn.expires_at < now))
        session.add(sign_in)
    return cookie


def _ask_github(context: Context, sign_in: SignIn) -> Grants:
    """A repository that GitHub gives no answer for is closed meanwhile."""

    def ask(repo: Repo) -> str | None:
        try:
            return context.remote(repo).permission(sign_in.login)
        except GitHubError:
            return None

    with context.database.read() as session:
        repos = session.scalars(select(Repo).where(Repo.on_github)).all()
    with ThreadPoolExecutor(QUESTIONS_AT_ONCE) as pool:
        answers = dict(zip((repo.id for repo in repos), pool.map(ask, repos), strict=True))
    granted = {id: Scope(level) for id, level in answers.items() if level and level != "none"}
    until = time.time() + (GRANT_SECONDS if all(answers.values()) else RETRY_SECONDS)
    with context.database.write() as session:
        mine = update(SignIn).filter_by(digest=sign_in.digest)
        session.execute(mine.values(granted=granted, granted_until=until))
    return granted
