"""The main branch's first-parent line and its releases, so that reading history needs no git."""

from collections.abc import Sequence

from sqlalchemy import UniqueConstraint, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.store.columns import Table, owner

BATCH = 500


class MainCommit(Table):
    __tablename__ = "main_commits"
    __table_args__ = (UniqueConstraint("repository_id", "commit"),)

    repository_id: Mapped[int] = owner("repositories", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)  # the root's is zero
    commit: Mapped[str]
    parent: Mapped[str | None]
    subject: Mapped[str]
    committed_at: Mapped[float]


class Release(Table):
    __tablename__ = "releases"

    repository_id: Mapped[int] = owner("repositories", primary_key=True)
    tag: Mapped[str] = mapped_column(primary_key=True)
    commit: Mapped[str]
    position: Mapped[int]  # its own, or where its branch left the line


def find(session: Session, repository_id: int, commit: str) -> MainCommit | None:
    return session.scalar(select(MainCommit).filter_by(repository_id=repository_id, commit=commit))


def among(session: Session, repository_id: int, commits: Sequence[str]) -> dict[str, MainCommit]:
    ours = select(MainCommit).filter_by(repository_id=repository_id)
    batches = (commits[start : start + BATCH] for start in range(0, len(commits), BATCH))
    return {
        each.commit: each
        for batch in batches
        for each in session.scalars(ours.where(MainCommit.commit.in_(batch)))
    }


def tip(session: Session, repository_id: int) -> MainCommit | None:
    ours = select(MainCommit).filter_by(repository_id=repository_id)
    return session.scalar(ours.order_by(MainCommit.position.desc()).limit(1))


def releases(session: Session, repository_id: int) -> list[Release]:
    """Oldest first."""
    ours = select(Release).filter_by(repository_id=repository_id)
    return list(session.scalars(ours.order_by(Release.position, Release.tag)))
