"""Alerts about the main branch, and bisections."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from service.analysis.bisection import Finding, Probe
from service.api import bodies
from service.api.access import SeenAlert, SeenBisection, SeenRepo, Server, Who, repo_for, writer
from service.api.paging import Page, Paged
from service.api.shapes import Name, View
from service.builds.context import Context
from service.builds.history import alerting, bisecting
from service.reports.alerts import Shift, summary
from service.store import alerts
from service.store.alerts import Alert, Bisection
from service.store.tokens import Scope

router = APIRouter(prefix="/api", tags=["history"])


class AlertView(BaseModel):
    id: int
    summary: str
    commit: str
    release: str = Field(description="Set where it is slow drift since that release")
    pull_request: int | None
    open: bool
    dismissed_by: str | None
    created_at: float
    shifts: list[Shift]


class BisectionView(View):
    id: int
    commits: list[str]
    trusted: bool
    actor: str
    build_id: int | None = Field(description="The latest pair's build")
    probes: dict[str, list[Probe]] = Field(description="By benchmark")
    findings: dict[str, Finding] | None = Field(description="Null until it has ended")


class Bisecting(BaseModel, extra="forbid"):
    good: Name
    bad: Name | None = Field(None, description="Default: the main branch")
    job: Name | None = Field(None, description="Default: the first that measures")
    keyword: str = Field("", max_length=2000, description="Only benchmarks whose name holds it")


@router.get("/repos/{owner}/{name}/alerts")
def list_alerts(
    context: Server,
    repo: SeenRepo,
    window: Paged,
    open: Annotated[bool, Query(description="Only losses not dismissed or won back")] = False,
) -> Page[AlertView]:
    with context.database.read() as session:
        rows = select(Alert).filter_by(repository_id=repo.id)
        rows = rows.where(alerts.is_open()) if open else rows
        return window.page(session, rows, Alert.id, lambda alert: _view(context, session, alert))


@router.get("/alerts/{alert_id}")
def get_alert(context: Server, alert: SeenAlert) -> AlertView:
    with context.database.read() as session:
        return _view(context, session, alert)


@router.post("/alerts/{alert_id}/dismiss", status_code=204)
def dismiss(context: Server, who: Who, alert: SeenAlert) -> None:
    by = writer(context, who, alert)
    with context.database.write() as session:
        session.execute(update(Alert).filter_by(id=alert.id).values(dismissed_by=by))


@router.post(
    "/repos/{owner}/{name}/bisections", status_code=201, openapi_extra=bodies.documented(Bisecting)
)
async def bisect(
    context: Server, who: Who, owner: str, name: str, request: Request
) -> BisectionView:
    """Looks for the first slow commit by paired runs on the runners."""
    repo = await run_in_threadpool(repo_for, context, who, f"{owner}/{name}", Scope.WRITE)
    by, asked = who.require(Scope.WRITE).name, await bodies.message(request, Bisecting)
    bad = asked.bad or repo.main_ref
    begun = await run_in_threadpool(
        bisecting.begin, context, repo, by, asked.good, bad, asked.job, asked.keyword
    )
    return BisectionView.model_validate(begun)


@router.get("/repos/{owner}/{name}/bisections")
def list_bisections(context: Server, repo: SeenRepo, window: Paged) -> Page[BisectionView]:
    with context.database.read() as session:
        rows = select(Bisection).filter_by(repository_id=repo.id)
        return window.page(session, rows, Bisection.id, BisectionView.model_validate)


@router.get("/bisections/{bisection_id}")
def get_bisection(search: SeenBisection) -> BisectionView:
    return BisectionView.model_validate(search)


def _view(context: Context, session: Session, alert: Alert) -> AlertView:
    notice = alerting.notice(context, session, alert)
    lasting = any(shift.worse and not shift.recovered for shift in notice.shifts)
    return AlertView(
        id=alert.id,
        summary=summary(notice),
        commit=alert.commit,
        release=alert.release,
        pull_request=alert.pull_request,
        open=lasting and not alert.dismissed_by,
        dismissed_by=alert.dismissed_by,
        created_at=alert.created_at,
        shifts=notice.shifts,
    )
