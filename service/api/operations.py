"""What an operator watches: health, metrics, runners, and work that keeps failing."""

import tempfile

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from sqlalchemy import select

from service.api.access import Server, Who
from service.api.paging import Page, Paged
from service.api.shapes import View
from service.protocol.runner import LeaseRequest
from service.store import queue
from service.store.deliveries import Delivery
from service.store.tasks import Task
from service.store.tokens import Scope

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


def require_serving(request: Request) -> None:
    if request.app.state.room.closing:
        raise HTTPException(503, "this server is shutting down")


@router.get("/health")
async def health(request: Request) -> dict[str, str]:
    """503 if only a restart can help. It asks nothing of the database."""
    if not request.app.state.is_alive():
        raise HTTPException(503, "a background loop has died; restart this server")
    return {"status": "ok"}


@router.get("/ready")
def ready(context: Server, request: Request) -> dict[str, str]:
    """503 while the server drains, or cannot reach its database or write to its disk."""
    require_serving(request)
    with context.database.read() as session:
        session.execute(select(Task.kind).limit(1))
    with tempfile.TemporaryFile(buffering=0, dir=context.settings.data_dir) as probe:
        probe.write(b"ready")
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(who: Who, request: Request) -> Response:
    """For Prometheus. They name private repositories, so they need a token."""
    who.require_admin(Scope.METRICS)
    text = generate_latest(request.app.state.metrics.registry)
    return Response(text, media_type="text/plain; version=0.0.4")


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
