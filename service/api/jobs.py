"""Jobs, and what they left: logs, files, tests and timings."""

from pathlib import PurePosixPath
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from service.analysis.environment import Environment
from service.analysis.measurement import Measurement
from service.analysis.report import State
from service.analysis.tests import Case
from service.api.access import Id, SeenBuild, SeenJob, Server
from service.api.paging import Page, Paged
from service.api.shapes import OptionalNumber, View
from service.builds import cases
from service.protocol.runner import MAX_LOG_BYTES
from service.store import files
from service.store.builds import Attempt, Job, Role, StoredMeasurement
from service.store.files import File
from service.store.repositories import NotFound

LOG_PAGE = 2**20
# Whatever a job wrote must never run as a page of this site.
INERT = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox"}

router = APIRouter(prefix="/api", tags=["jobs"])


class JobView(View):
    id: int
    build_id: int
    label: str
    role: Role
    replaced: bool
    commit: str
    base: str | None
    trusted: bool
    state: State
    message: str
    exit_status: int | None
    attempt: int
    pins: dict[str, str]
    environment: Environment | None
    queued_at: float | None
    started_at: float | None
    finished_at: float | None


class AttemptView(View):
    number: int
    runner: str
    ending: str | None
    message: str
    log_size: int
    log_expired: bool
    started_at: float
    finished_at: float | None


class FileView(View):
    id: int
    kind: str
    path: str
    size: int


@router.get("/builds/{build_id}/jobs")
def list_jobs(context: Server, build: SeenBuild, window: Paged) -> Page[JobView]:
    with context.database.read() as session:
        rows = select(Job).filter_by(build_id=build.id)
        return window.page(session, rows, Job.id, JobView.model_validate)


@router.get("/jobs/{job_id}")
def get_job(job: SeenJob) -> JobView:
    return JobView.model_validate(job)


@router.get("/jobs/{job_id}/attempts")
def list_attempts(context: Server, job: SeenJob, window: Paged) -> Page[AttemptView]:
    with context.database.read() as session:
        rows = select(Attempt).filter_by(job_id=job.id)
        return window.page(session, rows, Attempt.id, AttemptView.model_validate)


@router.get("/jobs/{job_id}/log", response_class=Response)
def get_log(
    context: Server,
    job: SeenJob,
    offset: Annotated[int, Query(ge=-MAX_LOG_BYTES, le=MAX_LOG_BYTES)] = 0,
    attempt: OptionalNumber = None,
) -> Response:
    """Up to 1 MiB from `offset`, which counts from the end if it is negative.

    `X-Log-Size` is the size so far, and `X-Log-Complete` says whether more may come.
    """
    with context.database.read() as session:
        number = attempt or job.attempt
        found = session.scalar(select(Attempt).filter_by(job_id=job.id, number=number))
        size = found.log_size if found else 0
        start = max(0, size + offset) if offset < 0 else offset
        end = min(size, start + LOG_PAGE)
        data = files.read_log(session, found.id, start, end) if found and start < end else b""
    complete = found.expires_at is None if found else job.finished
    headers = {"X-Log-Size": str(size), "X-Log-Complete": str(complete).lower()}
    return Response(data, media_type="text/plain", headers=INERT | headers)


@router.get("/jobs/{job_id}/files")
def list_files(context: Server, job: SeenJob, window: Paged) -> Page[FileView]:
    """Those of its latest attempt."""
    with context.database.read() as session:
        rows = select(File).where(File.complete).join(Attempt)
        rows = rows.filter_by(job_id=job.id, number=job.attempt)
        return window.page(session, rows, File.id, FileView.model_validate)


@router.get("/jobs/{job_id}/files/{file_id}", response_class=Response)
def get_file(context: Server, job: SeenJob, file_id: Id) -> Response:
    with context.database.read() as session:
        found = select(File).filter_by(id=file_id, complete=True).join(Attempt)
        file = session.scalar(found.filter_by(job_id=job.id))
    if file is None:
        raise NotFound(f"job {job.id} has no file {file_id}")
    name = quote(PurePosixPath(file.path).name, safe="")
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
        "Content-Length": str(file.size),
    }
    return StreamingResponse(
        files.chunks(context.database, file),
        media_type="application/octet-stream",
        headers=INERT | headers,
    )


@router.get("/jobs/{job_id}/tests")
def get_tests(context: Server, job: SeenJob) -> list[Case]:
    return cases.stored(context.database, job.id)


@router.get("/jobs/{job_id}/measurement")
def get_measurement(context: Server, job: SeenJob) -> Measurement:
    """Each process's timings, with both sides' environments."""
    with context.database.read() as session:
        if stored := session.get(StoredMeasurement, job.id):
            return stored.measurement
    raise NotFound(f"job {job.id} has measured nothing")
