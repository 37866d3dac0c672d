"""SVG badges for the main branch."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from service.api.access import SeenRepo, Server
from service.api.pages.rendering import respond
from service.builds.browsing import builds, coverage, regressions
from service.reports.coverage import percentage
from service.store import points
from service.words import plural

RED, GREEN, BLUE, GREY = "#c0271d", "#157340", "#1d5cc4", "#6b7480"
BUILD = {
    "success": ("passing", GREEN),
    "failure": ("failing", RED),
    "error": ("error", RED),
    "neutral": ("no verdict", GREY),
    "pending": ("pending", GREY),
}

router = APIRouter()


@router.get("/repos/{owner}/{name}/badges/{kind}.svg")
def badge(
    context: Server,
    repo: SeenRepo,
    request: Request,
    kind: Literal["build", "benchmarks", "coverage"],
) -> Response:
    message, colour = "no data", GREY
    with context.database.read() as session:
        if kind == "build" and (build := builds.of_main(session, repo.id)):
            message, colour = BUILD[build.conclusion]
        elif kind == "benchmarks" and points.tracks(session, repo.id):
            count = regressions.count_open(session, repo.id)
            message, colour = plural(count, "regression"), RED if count else GREEN
        elif kind == "coverage" and (trend := coverage.trend(session, repo.id, 1)):
            message, colour = percentage(trend[0].percent), BLUE
    return respond(request, "badge.svg", label=kind, message=message, colour=colour)
