"""A build's coverage: its tree of files, and each file's source."""

from fastapi import APIRouter, Response

from service.analysis.coverage.lines import Totals
from service.api.access import SeenBuild, SeenRepo, Server
from service.api.pages.rendering import Page, Render, redirect
from service.api.shapes import Number, Text
from service.builds.browsing import coverage
from service.store.repositories import NotFound

ENTRIES_A_PAGE = 500

router = APIRouter(route_class=Page)


@router.get("/repos/{owner}/{name}/coverage")
def of_main(context: Server, repo: SeenRepo, render: Render) -> Response:
    with context.database.read() as session:
        trend = coverage.trend(session, repo.id, 1)
    if trend:
        return redirect(f"/builds/{trend[0].build_id}/coverage")
    return render("no_coverage.html", repo)


@router.get("/builds/{build_id}/coverage")
def of_build(
    context: Server, build: SeenBuild, render: Render, path: Text = "", page: Number = 1
) -> Response:
    repo, (summary, files) = context.repo(build.repository_id), coverage.of_build(context, build)
    values = {"build": build, "summary": summary, "path": path, "page": page}
    if path in files:
        lines, size = coverage.source(context, build, files, path), coverage.PAGE_LINES
        return render(
            "source.html",
            repo,
            totals=Totals.of([files[path]]),
            lines=lines[(page - 1) * size : page * size],
            more=len(lines) > page * size,
            **values,
        )
    entries = coverage.entries(summary, files, path) if path[-1:] in "/" else []
    if path and not entries:
        raise NotFound(f"build {build.id} has no coverage of {path!r}")
    return render(
        "coverage.html",
        repo,
        entries=entries[(page - 1) * ENTRIES_A_PAGE : page * ENTRIES_A_PAGE],
        more=len(entries) > page * ENTRIES_A_PAGE,
        **values,
    )
