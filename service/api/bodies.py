"""Request bodies, each read under a limit. One that is too large is refused unread."""

from collections.abc import AsyncIterator
from typing import Any, TypeVar

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

from service.builds.attempts import TooLarge

MAX_MESSAGE = 64 * 1024

Model = TypeVar("Model", bound=BaseModel)


async def stream(request: Request, limit: int) -> AsyncIterator[bytes]:
    refusal = TooLarge(f"the body is over this route's limit of {limit:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise refusal
        yield chunk


async def read(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in stream(request, limit)])


def parse(shape: type[Model], body: bytes) -> Model:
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
