"""The runners and the queue."""

from fastapi import APIRouter, Response
from sqlalchemy import select

from service.api.access import Server, Who
from service.api.pages.rendering import Page, Render
from service.builds.browsing import fleet
from service.store.repositories import Repo
from service.store.tokens import Scope

router = APIRouter(route_class=Page)


@router.get("/runners")
def show_runners(context: Server, who: Who, render: Render) -> Response:
    admin = bool(who.token and who.may(Scope.ADMIN) and not who.token.repository_id)
    with context.database.read() as session:
        names = dict(session.execute(select(Repo.id, Repo.name).where(who.visible)).all())
        waiting, count = fleet.waiting(session, list(names))
        return render(
            "runners.html",
            machines=fleet.machines(context.database, session, list(names), everyone=admin),
            waiting=waiting,
            count=count,
            usual_wait=fleet.usual_wait(session, list(names)),
            names=names,
            admin=admin,
        )
