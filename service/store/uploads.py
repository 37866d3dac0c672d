"""Result files that another CI sent."""

from sqlalchemy.orm import Mapped, mapped_column

from service.analysis.results import Run
from service.store.columns import Packed, Table, owner


class Upload(Table):
    __tablename__ = "uploads"

    job_id: Mapped[int] = owner("jobs", primary_key=True)
    digest: Mapped[str]  # of the whole request, so that a repeat changes nothing
    run: Mapped[Run | None] = mapped_column(Packed(Run))  # None if it held only tests or coverage
    anchor: Mapped[str | None]  # the main branch's commit that its history ends at
