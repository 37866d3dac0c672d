"""Git's HTTP protocol, read-only, for the repositories of one lease."""

import asyncio
import os
import tempfile
import zlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request
from fastapi.responses import StreamingResponse

from service.api import bodies
from service.api.access import LiveAttempt, Server
from service.builds import downstream
from service.builds.attempts import TooLarge
from service.builds.dispatch import GIT_PATH
from service.errors import LockstepError
from service.store.builds import Job
from service.store.repositories import NotFound

MAX_REQUEST_BYTES = 10 * 2**20
GREETING = b"001e# service=git-upload-pack\n0000"

router = APIRouter(prefix=GIT_PATH + "/{side}", include_in_schema=False)


def _mirror(context: Server, attempt: LiveAttempt, side: Literal["head", "downstream"]) -> Path:
    with context.database.read() as session:
        job = session.get_one(Job, attempt.job_id)
    if side == "head":
        return context.mirror_with(context.repo(job.repository_id), job.commit, job.base).path
    if job.downstream is None:
        raise NotFound("this job has no downstream repository")
    other = downstream.admitted(context, job, job.downstream.repository)
    return context.mirror_with(other, job.downstream.commit).path


MirrorPath = Annotated[Path, Depends(_mirror)]


@router.get("/info/refs")
async def advertise(
    mirror: MirrorPath, request: Request, service: Literal["git-upload-pack"]
) -> StreamingResponse:
    output = _upload_pack(mirror, request, b"", "--advertise-refs")
    return StreamingResponse(output, media_type=f"application/x-{service}-advertisement")


@router.post("/git-upload-pack")
async def upload_pack(mirror: MirrorPath, request: Request) -> StreamingResponse:
    body = await bodies.read(request, MAX_REQUEST_BYTES, "gzip")
    if request.headers.get("content-encoding") == "gzip":
        unzip = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
        try:
            body = unzip.decompress(body, MAX_REQUEST_BYTES)
        except zlib.error as error:
            raise LockstepError(f"the body is not gzip: {error}") from None
        if unzip.unconsumed_tail:
            raise TooLarge(f"unpacked, the body is over {MAX_REQUEST_BYTES:,} bytes")
    output = _upload_pack(mirror, request, body)
    return StreamingResponse(output, media_type="application/x-git-upload-pack-result")


async def _upload_pack(
    mirror: Path, request: Request, body: bytes, *options: str
) -> AsyncIterator[bytes]:
    version = 2 if "version=2" in request.headers.get("git-protocol", "") else 0
    if options and not version:
        yield GREETING
    with tempfile.TemporaryFile() as asked:  # not a pipe: git may end without reading it
        asked.write(body)
        asked.seek(0)
        git = await asyncio.create_subprocess_exec(
            *("git", "-c", "uploadpack.allowAnySHA1InWant=true"),
            *("-c", "uploadpack.hideRefs=refs/lockstep"),
            *("upload-pack", "--stateless-rpc", "--strict", *options, str(mirror)),
            stdin=asked,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env={"PATH": os.environ["PATH"], "GIT_PROTOCOL": f"version={version}"},
        )
    assert git.stdout
    try:
        while chunk := await git.stdout.read(2**16):
            yield chunk
        await git.wait()
    finally:
        if git.returncode is None:  # the runner hung up
            git.terminate()
