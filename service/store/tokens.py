"""Access tokens. Only their hashes are stored."""

import hashlib
import secrets
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.store.columns import NEVER_REUSE_IDS, Id, Now, Table, owner
from service.store.repositories import Repo


class Scope(StrEnum):
    RUNNER = "runner"  # lease jobs, and nothing else
    UPLOAD = "upload"  # send results from another CI
    READ = "read"  # see private repositories
    WRITE = "write"  # read and upload; submit, re-run, cancel, approve and accept
    METRICS = "metrics"  # read /metrics, and nothing else
    ADMIN = "admin"  # write and metrics; see runners and tasks; create the GitHub App


INCLUDED = {
    Scope.WRITE: {Scope.READ, Scope.UPLOAD},
    Scope.ADMIN: {Scope.READ, Scope.UPLOAD, Scope.WRITE, Scope.METRICS},
}


class Token(Table):
    __tablename__ = "tokens"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Id]
    name: Mapped[str]
    digest: Mapped[str] = mapped_column(unique=True)
    scope: Mapped[str]
    repository_id: Mapped[int | None] = owner("repositories")  # None: all of them
    created_at: Mapped[Now]

    def has(self, scope: Scope) -> bool:
        return scope == self.scope or scope in INCLUDED.get(Scope(self.scope), ())

    def reaches(self, repository_id: int) -> bool:
        return self.repository_id in (None, repository_id)


def mint(kind: str) -> str:
    """The prefix lets people and secret scanners tell what a leaked token is."""
    return f"lockstep_{kind}_{secrets.token_hex(24)}"


def digest(token: str) -> str:
    """A token is 192 random bits, so a fast hash with no salt is enough."""
    return hashlib.sha256(token.encode()).hexdigest()


def create(session: Session, name: str, scope: Scope, repo: Repo | None = None) -> str:
    token = mint(scope)
    session.add(Token(name=name, digest=digest(token), scope=scope, repository_id=repo and repo.id))
    return token


def find(session: Session, token: str) -> Token | None:
    return session.scalar(select(Token).where(Token.digest == digest(token)))
