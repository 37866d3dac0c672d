"""Small values that the server must remember, such as how far it has polled."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.store.columns import Packed, Table, owner
from service.store.database import insert


class Remembered(Table):
    __tablename__ = "remembered"

    key: Mapped[str] = mapped_column(primary_key=True)
    repository_id: Mapped[int | None] = owner("repositories")
    value: Mapped[Any] = mapped_column(Packed(Any), nullable=True)


def recall(session: Session, name: str, repository_id: int | None = None) -> Any:
    key = _key(name, repository_id)
    return session.scalar(select(Remembered.value).where(Remembered.key == key))


def remember(session: Session, name: str, value: Any, repository_id: int | None = None) -> None:
    session.execute(
        insert(session, Remembered)
        .values(key=_key(name, repository_id), repository_id=repository_id, value=value)
        .on_conflict_do_update(index_elements=[Remembered.key], set_={"value": value})
    )


def _key(name: str, repository_id: int | None) -> str:
    return f"{repository_id or ''}/{name}"
