"""What an operator watches: health, runners, and work that keeps failing."""

from fastapi import APIRouter
from sqlalchemy import select

from service.api.access import Server, Who
from service.api.builds import View
from service.api.paging import Page, Paged
from service.protocol.runner import LeaseRequest
from service.store import queue
from service.store.deliveries import Delivery
from service.store.tasks import Task

MOST_TASKS = 1000

router = APIRouter(tags=["operations"])


class DeliveryView(View):
    id: int
    key: str
    received_at: float
    due_at: float | None
    failures: int
    error: str


class TaskView(View):
    kind: str
    key: str
    failures: int
    error: str
    held_until: float


@router.get("/health")
def health(context: Server) -> dict[str, str]:
    """503 while the database cannot be reached."""
    with context.database.read() as session:
        session.execute(select(1))
    return {"status": "ok"}


@router.get("/api/runners")
def list_runners(context: Server, who: Who) -> list[LeaseRequest]:
    """The connected runners, each as it last described itself."""
    who.require_admin()
    with context.database.read() as session:
        return [runner.offer for runner in queue.present_runners(session)]


@router.get("/api/deliveries")
def list_deliveries(context: Server, who: Who, window: Paged) -> Page[DeliveryView]:
    """Events from GitHub. `due_at` is null once one has been dealt with."""
    who.require_admin()
    with context.database.read() as session:
        return window.page(session, select(Delivery), Delivery.id, DeliveryView.model_validate)


@router.get("/api/failing-tasks")
def list_failing_tasks(context: Server, who: Who) -> list[TaskView]:
    """Background work that waits for another try, such as a comment that GitHub refused."""
    who.require_admin()
    with context.database.read() as session:
        failing = select(Task).where(Task.failures > 0).order_by(Task.due_at).limit(MOST_TASKS)
        return [TaskView.model_validate(task) for task in session.scalars(failing)]
