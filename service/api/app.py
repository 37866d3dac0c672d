"""The web application: every module of this package that has a `router`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sqlalchemy.exc import NoResultFound
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from service.api import bodies
from service.api.metrics import Metrics
from service.api.observing import Observed
from service.api.rates import Rates
from service.api.routers import routers_in
from service.api.waiting import WaitingRoom
from service.builds import retention, watching
from service.builds.attempts import Stale, TooLarge
from service.builds.background import Background
from service.builds.context import Context
from service.builds.handlers import HANDLERS
from service.errors import LockstepError
from service.github.errors import BadSignature, GitHubError
from service.store.database import Unavailable
from service.store.repositories import NotFound

STATUSES: dict[type[Exception], int] = {
    LockstepError: 400,
    ClientDisconnect: 400,
    BadSignature: 401,
    NotFound: 404,
    NoResultFound: 404,  # it was removed in the middle of the request
    Stale: 409,
    TooLarge: 413,
    RequestValidationError: 422,
    GitHubError: 502,
    Unavailable: 503,
    OSError: 503,  # such as a full disk
}


class Refusal(BaseModel):
    detail: str


def create(context: Context) -> FastAPI:
    room, metrics = WaitingRoom(context), Metrics(context.database)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watching.begin(context)
        retention.begin(context)
        background = Background(context, HANDLERS)
        background.start()
        matching = asyncio.create_task(room.run())
        app.state.is_alive = lambda: (
            not matching.done() and all(loop.is_alive() for loop in background.loops)
        )
        try:
            yield
        finally:
            matching.cancel()
            await asyncio.to_thread(background.stop)

    # The stock documentation pages load their scripts from another site.
    app = FastAPI(
        title="Lockstep",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": Refusal, "description": "Refused"}},
    )
    app.state.context, app.state.room, app.state.metrics = context, room, metrics
    app.state.rates = Rates(context.settings.requests_per_minute)
    app.state.large_bodies = asyncio.Semaphore(bodies.LARGE_AT_ONCE)
    app.add_middleware(Observed, metrics=metrics)
    for router in routers_in("service.api"):
        app.include_router(router)
    for kind in STATUSES:
        app.add_exception_handler(kind, _refuse)
    app.add_exception_handler(HTTPException, _refuse)
    return app


def describe(error: Exception) -> tuple[int, str]:
    """The HTTP status and the message for an error of one of the kinds in STATUSES."""
    status = next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES)
    detail = str(error)
    if isinstance(error, RequestValidationError):
        problems = [(".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()[:5]]
        detail = "; ".join(f"{place or 'body'}: {problem}" for place, problem in problems)
    return status, detail[:4000].encode(errors="replace").decode()


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    else:
        (status, detail), headers = describe(error), None
    request.state.detail = detail  # for the log
    return JSONResponse({"detail": detail}, status, headers)
