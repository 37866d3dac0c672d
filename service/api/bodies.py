"""Request bodies, each read under a limit. One that is too large is refused unread."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import IO, Any, TypeVar

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

from service.builds.attempts import TooLarge
from service.formats import bounds

MAX_MESSAGE = 64 * 1024
SMALL_BYTES = 2**20  # a larger body waits on disk
LARGE_AT_ONCE = 4
STALL_SECONDS = 60

Model = TypeVar("Model", bound=BaseModel)


async def stream(request: Request, limit: int, encoding: str = "identity") -> AsyncIterator[bytes]:
    """`encoding` is a Content-Encoding that the caller will unpack."""
    refusal = TooLarge(f"the body is over this route's limit of {limit:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    if request.headers.get("content-encoding", encoding).lower() not in (encoding, "identity"):
        raise HTTPException(415, "send the body uncompressed, with no Content-Encoding")
    size, chunks = 0, request.stream()
    while True:
        try:
            async with asyncio.timeout(STALL_SECONDS):
                chunk = await anext(chunks, b"")
        except TimeoutError:
            problem = f"no more of the body came for {STALL_SECONDS} s"
            raise HTTPException(408, problem, {"Connection": "close"}) from None
        if not chunk:
            return
        size += len(chunk)
        if size > limit:
            raise refusal
        yield chunk


async def read(request: Request, limit: int, encoding: str = "identity") -> bytes:
    return b"".join([chunk async for chunk in stream(request, limit, encoding)])


@asynccontextmanager
async def on_disk(request: Request, limit: int) -> AsyncIterator[IO[bytes]]:
    disk = str(request.app.state.context.settings.data_dir)  # /tmp may be memory
    with tempfile.SpooledTemporaryFile(SMALL_BYTES, dir=disk) as spool:
        async for chunk in stream(request, limit):
            spool.write(chunk)
        yield spool


@asynccontextmanager
async def spooled(request: Request, limit: int) -> AsyncIterator[IO[bytes]]:
    """A body to be read whole. Large ones take turns, so many at once cannot fill the memory."""
    async with on_disk(request, limit) as spool:
        turn = request.app.state.large_bodies if spool.tell() > SMALL_BYTES else nullcontext()
        async with turn:
            spool.seek(0)
            yield spool


def parse(shape: type[Model], body: bytes) -> Model:
    bounds.check_json(body)
    try:
        return shape.model_validate_json(body or b"{}")
    except ValidationError as error:
        raise RequestValidationError(error.errors(include_input=False)) from None


async def message(request: Request, shape: type[Model]) -> Model:
    """In place of a body parameter, which FastAPI would read whole, before checking the token."""
    return parse(shape, await read(request, MAX_MESSAGE))


def documented(shape: type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route that takes a `message` with no nested model."""
    return {"requestBody": {"content": {"application/json": {"schema": shape.model_json_schema()}}}}
