"""What GitHub has been told, so that publishing sends only what differs."""

from sqlalchemy.orm import Mapped, Session, mapped_column

from service.store.columns import Big, Table, owner


class Publication(Table):
    __tablename__ = "publications"

    repository_id: Mapped[int] = owner("repositories", primary_key=True)
    subject: Mapped[str] = mapped_column(primary_key=True)  # such as "comment/12"
    remote_id: Mapped[Big | None]  # GitHub's id for the comment, check run or issue
    digest: Mapped[str] = mapped_column(default="")  # of what it shows; empty while uncertain


def find(session: Session, repository_id: int, subject: str) -> Publication:
    return session.get(Publication, (repository_id, subject)) or Publication(
        repository_id=repository_id, subject=subject, digest=""
    )
