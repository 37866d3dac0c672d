"""What GitHub has been told, so that publishing sends only what differs."""

import uuid

from sqlalchemy import case, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.store.columns import Big, Table, owner
from service.store.database import insert


class Publication(Table):
    __tablename__ = "publications"

    repository_id: Mapped[int] = owner("repositories", primary_key=True)
    subject: Mapped[str] = mapped_column(primary_key=True)  # such as "comment/12"
    remote_id: Mapped[Big | None]  # GitHub's id for the comment, check run or issue
    digest: Mapped[str] = mapped_column(default="")  # of what it shows, if that is certain


def find(session: Session, repository_id: int, subject: str) -> Publication:
    return session.get(Publication, (repository_id, subject)) or Publication(
        repository_id=repository_id, subject=subject, digest=""
    )


def begin(session: Session, repository_id: int, subject: str) -> str:
    """Until `end`, GitHub may show the old or the new. Returns a mark that matches no digest."""
    mark = {"digest": uuid.uuid4().hex}
    statement = insert(session, Publication).values(repository_id=repository_id, subject=subject)
    keys = Publication.repository_id, Publication.subject
    session.execute(statement.values(mark).on_conflict_do_update(index_elements=keys, set_=mark))
    return mark["digest"]


def end(
    session: Session,
    repository_id: int,
    subject: str,
    mark: str,
    digest: str,
    remote_id: int | None,
) -> None:
    """If another server has sent meanwhile, it stays uncertain whose came last."""
    alone = Publication.digest == mark
    session.execute(
        update(Publication)
        .filter_by(repository_id=repository_id, subject=subject)
        .values(digest=case((alone, digest), else_=""), remote_id=remote_id)
    )
