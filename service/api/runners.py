"""The runner protocol, as service/protocol/runner.py describes it."""

import asyncio
import time
from pathlib import PurePosixPath
from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from service.api import bodies, operations
from service.api.access import LiveAttempt, OwnAttempt, Server, Who
from service.builds import attempts, dispatch, reporting
from service.errors import LockstepError
from service.protocol.runner import (
    MAX_FILE_BYTES,
    MAX_LOG_BYTES,
    FileKind,
    Heartbeat,
    JobResult,
    Lease,
    LeaseRequest,
)
from service.store import files, queue
from service.store.queue import Runner
from service.store.tokens import Scope

MAX_RESULT_BYTES = 64 * 2**20

router = APIRouter(prefix="/api", tags=["runner protocol"])


@router.post("/runner/lease", response_model=Lease, openapi_extra=bodies.documented(LeaseRequest))
async def lease(
    context: Server, who: Who, request: Request, afterwards: BackgroundTasks
) -> Lease | Response:
    """Waits for a job that the runner can take. 204 if none came in time."""
    token = who.require(Scope.RUNNER)
    operations.require_serving(request)
    offer = await bodies.message(request, LeaseRequest)
    runner = Runner(
        token_id=token.id,
        name=offer.name,
        repository_id=token.repository_id,
        offer=offer,
        present_until=time.time() + offer.wait + context.settings.lease_seconds,
    )

    def greet() -> None:
        with context.database.write() as session:
            queue.greet(session, runner)

    await run_in_threadpool(greet)
    answer = asyncio.create_task(request.app.state.room.wait(runner))
    hung_up = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, hung_up], return_when=asyncio.FIRST_COMPLETED)
        given = answer.result() if answer.done() else None
    finally:
        answer.cancel()
        hung_up.cancel()
    if given is None:
        return Response(status_code=204)
    if given.spec.kind != "command":
        afterwards.add_task(reporting.warm_up)
    return await run_in_threadpool(dispatch.with_clone_token, context, given)


@router.post("/attempt/heartbeat")
def heartbeat(context: Server, attempt: LiveAttempt) -> Heartbeat:
    return Heartbeat(cancel=attempts.heartbeat(context, attempt))


@router.put("/attempt/log", status_code=204)
async def log(
    context: Server,
    attempt: LiveAttempt,
    request: Request,
    offset: Annotated[int, Query(ge=0, le=MAX_LOG_BYTES)],
) -> None:
    def append(data: bytes) -> None:
        with context.database.write() as session:
            files.append_log(session, attempts.hold(session, attempt.id), offset, data)

    async with bodies.spooled(request, MAX_LOG_BYTES - offset) as body:
        await run_in_threadpool(append, body.read())


@router.put("/attempt/files", status_code=204)
async def file(
    context: Server,
    attempt: LiveAttempt,
    request: Request,
    kind: FileKind,
    path: Annotated[str, Query(min_length=1, max_length=1024)],
) -> None:
    if path.startswith("/") or ".." in PurePosixPath(path).parts or "\0" in path:
        raise LockstepError(f"{path!r} is not a path inside the checkout")
    async with bodies.on_disk(request, MAX_FILE_BYTES) as spool:
        await run_in_threadpool(attempts.store_file, context, attempt, kind, path, spool)


@router.post("/attempt/result", status_code=204)
async def result(context: Server, attempt: OwnAttempt, request: Request) -> None:
    async with bodies.spooled(request, MAX_RESULT_BYTES) as body:
        await run_in_threadpool(
            lambda: attempts.accept(context, attempt, bodies.parse(JobResult, body.read()))
        )
