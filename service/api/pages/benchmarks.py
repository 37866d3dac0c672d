"""The tree of benchmarks, and each series."""

from fastapi import APIRouter, Response

from service.api.access import Id, SeenRepo, Server, Who, repo_for
from service.api.history import get_series, seen_series
from service.api.pages.assets import compressed
from service.api.pages.rendering import Page, Render, redirect
from service.api.shapes import Number, OptionalNumber, Text
from service.builds.browsing import benchmarks
from service.store import alerts, mainline
from service.store.repositories import NotFound

MOST_STEPS = 100  # the latest

router = APIRouter(route_class=Page)


@router.get("/repos/{owner}/{name}/benchmarks")
def tree(
    context: Server,
    repo: SeenRepo,
    render: Render,
    track: OptionalNumber = None,
    find: Text = "",
    under: Text = "",
    page: Number = 1,
) -> Response:
    with context.database.read() as session:
        tracks = benchmarks.tracks(session, repo.id)
        chosen = next((each for each in tracks if track in (None, each.id)), None)
        if track and not chosen:
            raise NotFound(f"{repo.name} has no track {track}")
        listing = chosen and benchmarks.listing(session, chosen, find, under, page)
    return render(
        "benchmarks.html",
        repo,
        tracks=tracks,
        track=chosen,
        listing=listing,
        find=find,
        under=under,
        page=page,
        more=listing and listing.found > page * benchmarks.PAGE,
        runs=benchmarks.RECENT_RUNS,
    )


@router.get("/repos/{owner}/{repository}/series")
def series_by_name(
    context: Server,
    who: Who,
    owner: str,
    repository: str,
    name: Text,
    job: Text = "",
    device: Text = "",
) -> Response:
    repo = repo_for(context, who, f"{owner}/{repository}")
    with context.database.read() as session:
        found = benchmarks.named(session, repo.id, name)
    if not found:
        raise NotFound(f"the main branch has no results of {name!r} yet")
    series, _ = max(found, key=lambda each: (each[1].job == job, each[1].device == device))
    return redirect(f"/series/{series.id}")


@router.get("/series/{series_id}")
def show_series(
    context: Server,
    who: Who,
    render: Render,
    series_id: Id,
    cards: bool = False,
    data: bool = False,
) -> Response:
    if data:  # the API's answer, compressed for the chart
        return compressed(render.request, get_series(context, who, series_id, render.request))
    with context.database.read() as session:
        series, track, repo = seen_series(session, who, series_id)
        steps = alerts.steps_of(session, series)[::-1][:MOST_STEPS]
        return render(
            "series.html",
            repo,
            series=series,
            track=track,
            recent=benchmarks.recent(session, [series])[0],
            others=[
                each
                for each in benchmarks.named(session, repo.id, series.name)
                if each[0] is not series
            ],
            cards=cards,
            steps=steps,
            subjects=benchmarks.subjects(session, repo.id, (step.commit for step in steps)),
        )


@router.get("/repos/{owner}/{name}/subject")
def subject(context: Server, repo: SeenRepo, commit: Text) -> str:
    """For the point under the cursor: every point's would triple a chart's data."""
    with context.database.read() as session:
        found = mainline.find(session, repo.id, commit)
    return found.subject if found else ""
