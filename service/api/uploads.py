"""Results, test reports and coverage from another CI."""

import asyncio
from collections.abc import AsyncGenerator
from typing import IO, Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from service.api import bodies
from service.api.access import Server, Who, repo_for
from service.builds import uploading
from service.errors import LockstepError
from service.formats.results import MAX_BYTES
from service.protocol.upload import UploadRequest
from service.reports.text import one_line
from service.store.tokens import Scope

router = APIRouter(prefix="/api", tags=["history"])

MOST_FILES = 1000
HOW = "send the files as multipart/form-data, each in a field named `file`"
FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
FORM = {"schema": {"type": "object", "properties": {"file": FILES}, "required": ["file"]}}


@router.post(
    "/repos/{owner}/{name}/uploads",
    status_code=201,
    openapi_extra={"requestBody": {"required": True, "content": {"multipart/form-data": FORM}}},
)
async def upload(
    context: Server,
    who: Who,
    owner: str,
    name: str,
    asked: Annotated[UploadRequest, Query()],
    request: Request,
) -> uploading.Accepted:
    """One job's files, each told apart by its content. Safe to repeat."""
    repo = await run_in_threadpool(repo_for, context, who, f"{owner}/{name}", Scope.UPLOAD)
    by = who.require(Scope.UPLOAD).name
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise LockstepError(HOW)
    async with bodies.spooled(request, MAX_BYTES) as body:
        files = await _files(request, body)
        return await run_in_threadpool(uploading.accept, context, repo, by, asked, files)


async def _files(request: Request, body: IO[bytes]) -> list[uploading.File]:
    """Not a form parameter, which FastAPI would read before it checked the token."""

    async def chunks() -> AsyncGenerator[bytes, None]:
        while chunk := body.read(2**16):
            yield chunk
            await asyncio.sleep(0)  # parsing runs on the event loop

    try:
        form = await MultiPartParser(request.headers, chunks(), max_files=MOST_FILES).parse()
    except (MultiPartException, ValueError) as error:
        raise LockstepError(f"the form cannot be read: {error}") from None
    files = [
        (one_line(each.filename or "file"), await each.read())
        for each in form.getlist("file")
        if isinstance(each, UploadFile)
    ]
    await form.close()
    if not files:
        raise LockstepError(HOW)
    return files
