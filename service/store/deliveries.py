"""Webhook deliveries: stored, then acknowledged, then acted on."""

from collections.abc import Mapping

from sqlalchemy import Index, LargeBinary, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from service.store.columns import Id, Now, Table, owner
from service.store.database import insert


class Delivery(Table):
    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "repository_id", "due_at", "id"),)

    id: Mapped[Id]
    key: Mapped[str] = mapped_column(unique=True)  # the same for a repeat
    repository_id: Mapped[int] = owner("repositories")
    event: Mapped[bytes | None] = mapped_column(LargeBinary)  # dropped once handled
    due_at: Mapped[float | None] = mapped_column(default=0)  # None once handled
    failures: Mapped[int] = mapped_column(default=0)
    error: Mapped[str] = mapped_column(default="")
    received_at: Mapped[Now]


def add(session: Session, repository_id: int, events: Mapping[str, bytes]) -> set[str]:
    """The keys that are new."""
    rows = [{"key": key, "repository_id": repository_id, "event": events[key]} for key in events]
    statement = insert(session, Delivery).on_conflict_do_nothing().returning(Delivery.key)
    return set(session.connection().scalars(statement, rows)) if rows else set()


def next_due(session: Session, repository_id: int) -> Delivery | None:
    """New ones in their order of arrival, then those to be tried again."""
    pending = select(Delivery).where(
        Delivery.repository_id == repository_id, Delivery.due_at.is_not(None)
    )
    return session.scalar(pending.order_by(Delivery.due_at, Delivery.id).limit(1))
