"""The main branch's series, comparisons of its commits, and the export."""

from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from service.analysis.environment import Difference
from service.analysis.steps import Cause
from service.api.access import Id, SeenRepo, Server, Who, unseen
from service.api.paging import Page, Paged, path_before
from service.api.shapes import OptionalText, View
from service.builds import exporting
from service.builds.history import charting, comparing
from service.protocol.export import ExportFormat, ExportTable
from service.reports.output import as_json
from service.store import points
from service.store.columns import MAX_ID
from service.store.history import Series, Track
from service.store.repositories import Repo

router = APIRouter(prefix="/api", tags=["history"])

MOST_POINTS = 20_000


class SeriesView(BaseModel):
    id: int
    job: str
    device: str
    name: str
    unit: str
    higher_is_better: bool | None
    threshold: float

    @classmethod
    def of(cls, series: Series, track: Track) -> "SeriesView":
        own = {name: getattr(series, name) for name in cls.model_fields.keys() - {"job", "device"}}
        return cls(job=track.job, device=track.device, **own)


class Columns(BaseModel):
    """Lists of equal length, oldest first, as pandas.DataFrame takes them."""

    commit: list[str]
    position: list[int] = Field(description="On the main branch's first-parent line")
    committed_at: list[int] = Field(description="Seconds since 1970")
    value: list[float]
    low: list[float | None] = Field(description="The noise band")
    high: list[float | None]
    ratio: list[float | None] = Field(description="To the base that the run was paired with")
    trend: list[float | None] = Field(description="The paired ratios chained, from the first point")


class StepView(View):
    cause: Cause
    paired: bool
    since: str
    commit: str
    unmeasured: int
    before: float | None
    after: float
    ratio: float | None
    worse: bool | None
    recovered: bool
    detail: str
    alert_id: int | None
    bisection_id: int | None


class ReleaseView(View):
    tag: str
    commit: str
    position: int


class History(BaseModel):
    series: SeriesView
    points: Columns
    steps: list[StepView]
    releases: list[ReleaseView]
    edits: list[str] = Field(description="Commits at which the benchmark's definition changed")
    environment_changes: dict[str, list[Difference]] = Field(description="By commit")
    next: str | None = Field(description="The path of the points before these")


@router.get("/repos/{owner}/{name}/series")
def list_series(
    context: Server,
    repo: SeenRepo,
    window: Paged,
    job: OptionalText = None,
    device: OptionalText = None,
    benchmark: OptionalText = None,
    search: Annotated[OptionalText, Query(description="Only names that hold it")] = None,
) -> Page[SeriesView]:
    with context.database.read() as session:
        tracks = {
            t.id: t for t in points.tracks(session, repo.id, job) if device in (None, t.device)
        }
        rows = select(Series).filter_by(renamed_to=None).where(Series.track_id.in_(tracks))
        rows = rows.filter_by(name=benchmark) if benchmark else rows
        rows = rows.where(Series.name.icontains(search, autoescape=True)) if search else rows
        return window.page(session, rows, Series.id, lambda s: SeriesView.of(s, tracks[s.track_id]))


@router.get("/series/{series_id}", response_model=History)
def get_series(
    context: Server,
    who: Who,
    series_id: Id,
    request: Request,
    limit: Annotated[int, Query(ge=1, le=MOST_POINTS, description="The latest runs")] = MOST_POINTS,
    before: Annotated[int | None, Query(ge=1, le=MAX_ID, description="From `next`")] = None,
) -> Response:
    with context.database.read() as session:
        series, track, _ = seen_series(session, who, series_id)
        chart = charting.chart(session, series, limit, before)
    one = chart.points
    columns = {
        "position": one.positions,
        "committed_at": one.times.astype(np.int64),
        "value": one.cells["value"],
        "low": chart.low.astype(np.float32),
        "high": chart.high.astype(np.float32),
        "ratio": np.exp(one.cells["change"]),
        "trend": chart.trend.astype(np.float32),
    }
    return _json(  # checking every point against the model would take longer than reading it
        series=SeriesView.of(series, track),
        points={"commit": one.commits.tolist()}
        | {k: np.ascontiguousarray(v) for k, v in columns.items()},
        steps=list(map(StepView.model_validate, chart.steps)),
        releases=list(map(ReleaseView.model_validate, chart.releases)),
        edits=one.commits[chart.edits].tolist(),
        environment_changes={
            one.commits[i]: moved for i, moved in chart.environment_changes.items()
        },
        next=path_before(request, chart.earlier) if chart.earlier else None,
    )


@router.get("/repos/{owner}/{name}/compare", response_model=dict[str, Any])
def compare(
    context: Server,
    repo: SeenRepo,
    base: Annotated[str, Query(max_length=200, description="A SHA, its start, or a release")],
    head: Annotated[str, Query(max_length=200)],
    job: Annotated[OptionalText, Query(description="Needed where several measured both")] = None,
    device: OptionalText = None,
) -> Response:
    """Two measured commits of the main branch, as `lockstep compare --format json` prints."""
    return _json(**as_json(comparing.compare(context, repo, base, head, job, device)))


@router.get("/repos/{owner}/{name}/export", response_class=StreamingResponse)
def export(
    context: Server,
    repo: SeenRepo,
    table: ExportTable = "history",
    format: ExportFormat = "csv",
    job: OptionalText = None,
) -> Response:
    """One whole table, as `lockstep export` writes it."""
    return StreamingResponse(
        exporting.export(context, [repo], table, job, format),
        media_type="text/csv" if format == "csv" else "application/json",
        headers={"Content-Disposition": f"attachment; filename={table}.{format}"},
    )


def seen_series(session: Session, who: Who, series_id: int) -> tuple[Series, Track, Repo]:
    found = select(Series, Track, Repo).select_from(Series).join(Track).join(Repo)
    if row := session.execute(found.where(Series.id == series_id, who.visible)).first():
        return row
    raise unseen("series", series_id)


def _json(**document: object) -> Response:
    data = orjson.dumps(document, default=BaseModel.model_dump, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(data, media_type="application/json")
