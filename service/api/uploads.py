"""Results, test reports and coverage from another CI."""

from typing import Annotated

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
    by, files = who.require(Scope.UPLOAD).name, await _files(request)
    return await run_in_threadpool(uploading.accept, context, repo, by, asked, files)


async def _files(request: Request) -> list[uploading.File]:
    """Not a form parameter, which FastAPI would read before it checked the token."""
    files = []
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        body = bodies.stream(request, MAX_BYTES)
        try:
            form = await MultiPartParser(request.headers, body, max_files=MOST_FILES).parse()  # type: ignore[arg-type]
        except (MultiPartException, ValueError) as error:
            raise LockstepError(f"the form cannot be read: {error}") from None
        for each in form.getlist("file"):
            if isinstance(each, UploadFile):
                files.append((one_line(each.filename or "file"), await each.read()))
        await form.close()
    if not files:
        raise LockstepError("send the files as multipart/form-data, each in a field named `file`")
    return files
