"""Repositories and their builds."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field
from sqlalchemy import select

from service.analysis.report import Conclusion
from service.api import bodies
from service.api.access import SeenBuild, SeenRepo, Server, Who, repo_for, writer
from service.api.paging import Page, Paged
from service.api.shapes import Name, OptionalNumber, View
from service.builds import actions, reporting, schedules, submitting
from service.errors import LockstepError
from service.git.repository import COMMIT
from service.reports.build import as_json
from service.reports.comment import comment
from service.store.builds import Build, BuildState, Trigger
from service.store.repositories import Repo
from service.store.tokens import Scope

router = APIRouter(prefix="/api", tags=["builds"])


class RepoView(View):
    name: str
    private: bool
    main_branch: str


class BuildView(View):
    id: int
    trigger: Trigger
    branch: str
    target: str
    pull_request: int | None
    schedule: str
    head: str
    base: str | None
    subject: str
    actor: str
    trusted: bool
    on_main: bool
    state: BuildState
    conclusion: Conclusion
    error: str
    accepted_by: str | None
    created_at: float
    finished_at: float | None


class Submission(BaseModel, extra="forbid"):
    ref: Name | None = Field(None, description="Branch, tag, commit or pull/N/head. Default: main")
    base: Name | None = Field(None, description="The ref whose merge-base it is compared with")
    jobs: list[Name] = Field([], description="Only these, by name or label")
    schedule: Name | None = Field(None, description="In place of the rest: a schedule to run now")


class Rerun(BaseModel, extra="forbid"):
    job: Name | None = Field(None, description="By name or label. Default: all")


class Approving(BaseModel, extra="forbid"):
    commit: str = Field(pattern=COMMIT.pattern, description="Its whole SHA")


class Accepting(BaseModel, extra="forbid"):
    reason: str = Field("", max_length=500)
    seen_at: float | None = Field(
        None,
        gt=0,
        allow_inf_nan=False,
        description="Seconds since 1970. A run that ended later is refused. Default: now",
    )


@router.get("/repos")
def list_repositories(context: Server, who: Who, window: Paged) -> Page[RepoView]:
    with context.database.read() as session:
        return window.page(
            session, select(Repo).where(who.visible), Repo.id, RepoView.model_validate
        )


@router.get("/repos/{owner}/{name}/builds")
def list_builds(
    context: Server,
    repo: SeenRepo,
    window: Paged,
    head: str | None = None,
    branch: str | None = None,
    pull_request: OptionalNumber = None,
) -> Page[BuildView]:
    filters = {"head": head, "branch": branch, "pull_request": pull_request}
    given = {column: value for column, value in filters.items() if value}
    with context.database.read() as session:
        rows = select(Build).filter_by(repository_id=repo.id, **given)
        return window.page(session, rows, Build.id, BuildView.model_validate)


@router.post(
    "/repos/{owner}/{name}/builds", status_code=201, openapi_extra=bodies.documented(Submission)
)
async def submit(context: Server, who: Who, owner: str, name: str, request: Request) -> BuildView:
    """Builds a ref with no webhook. Only a schedule's build is published on GitHub."""
    repo = await run_in_threadpool(repo_for, context, who, f"{owner}/{name}", Scope.WRITE)
    by, asked = who.require(Scope.WRITE).name, await bodies.message(request, Submission)

    def start() -> Build:
        if not asked.schedule:
            return submitting.submit(context, repo, by, asked.ref, asked.base, asked.jobs)
        if asked.ref or asked.base or asked.jobs:
            raise LockstepError("a schedule names its own branch and jobs; give nothing beside it")
        return schedules.run_now(context, repo, asked.schedule)

    return BuildView.model_validate(await run_in_threadpool(start))


@router.get("/builds/{build_id}")
def get_build(build: SeenBuild) -> BuildView:
    return BuildView.model_validate(build)


@router.get("/builds/{build_id}/report")
def get_report(context: Server, build: SeenBuild) -> dict[str, Any]:
    return as_json(reporting.report(context, build.id))


@router.get("/builds/{build_id}/comment", response_class=PlainTextResponse)
def get_comment(context: Server, build: SeenBuild) -> Response:
    """The Report as Markdown."""
    text = comment(reporting.report(context, build.id))
    return PlainTextResponse(text, headers={"X-Content-Type-Options": "nosniff"})


@router.post("/builds/{build_id}/cancel", status_code=204)
def cancel(context: Server, who: Who, build: SeenBuild) -> None:
    actions.cancel(context, build.id, writer(context, who, build))


@router.post("/builds/{build_id}/rerun", status_code=204, openapi_extra=bodies.documented(Rerun))
async def rerun(context: Server, who: Who, build: SeenBuild, request: Request) -> None:
    await run_in_threadpool(writer, context, who, build)
    asked = await bodies.message(request, Rerun)
    await run_in_threadpool(actions.rerun, context, build.id, asked.job)


@router.post(
    "/builds/{build_id}/approve", status_code=204, openapi_extra=bodies.documented(Approving)
)
async def approve(context: Server, who: Who, build: SeenBuild, request: Request) -> None:
    by = await run_in_threadpool(writer, context, who, build)
    commit = (await bodies.message(request, Approving)).commit
    await run_in_threadpool(
        lambda: actions.approve(context, context.repo(build.repository_id), commit, by)
    )


@router.post(
    "/builds/{build_id}/accept", status_code=204, openapi_extra=bodies.documented(Accepting)
)
async def accept(context: Server, who: Who, build: SeenBuild, request: Request) -> None:
    by = await run_in_threadpool(writer, context, who, build)
    asked = await bodies.message(request, Accepting)
    await run_in_threadpool(actions.accept, context, build.id, by, asked.reason, asked.seen_at)
