"""Pages of a list, newest first. A page starts at an id, so later rows never shift it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query, Request
from pydantic import BaseModel
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

from service.store.columns import MAX_ID

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None  # the path of the following page


def path_before(request: Request, id: int) -> str:
    url = request.url.include_query_params(before=id)
    return f"{url.path}?{url.query}"


@dataclass
class Window:
    request: Request
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    before: Annotated[int | None, Query(ge=1, le=MAX_ID, description="Only ids below it")] = None

    def page(
        self,
        session: Session,
        rows: Select[Any],
        id: InstrumentedAttribute[int],
        show: Callable[[Any], Item],
    ) -> Page[Item]:
        rows = rows.where(id < self.before) if self.before else rows
        found = session.scalars(rows.order_by(id.desc()).limit(self.limit + 1)).all()
        shown, following = found[: self.limit], None
        if len(found) > self.limit:
            following = path_before(self.request, getattr(shown[-1], id.key))
        return Page(items=list(map(show, shown)), next=following)


Paged = Annotated[Window, Depends()]
