"""The repositories, each one's overview, and its alerts and bisections."""

from fastapi import APIRouter, Response
from sqlalchemy import select

from service.api.access import SeenAlert, SeenBisection, SeenRepo, Server, Who, unseen
from service.api.pages.rendering import Page, Render
from service.api.shapes import Number
from service.builds.browsing import benchmarks, builds, coverage, regressions
from service.reports import bisection
from service.store import points, queue
from service.store.alerts import Alert
from service.store.builds import Build
from service.store.repositories import Repo

LISTED = 8  # of each kind, on the overview
ALERTS_SHOWN, ALERTS_A_PAGE = 6, 10
TREND_BUILDS = 100

router = APIRouter(route_class=Page)


@router.get("/")
def home(context: Server, who: Who, render: Render) -> Response:
    with context.database.read() as session:
        repos = session.scalars(select(Repo).where(who.visible).order_by(Repo.folded_name)).all()
        rows = [
            (
                repo,
                builds.of_main(session, repo.id),
                regressions.count_open(session, repo.id),
                coverage.trend(session, repo.id, 1),
            )
            for repo in repos
        ]
    return render("home.html", rows=rows)


@router.get("/repos/{owner}/{name}")
def overview(context: Server, repo: SeenRepo, render: Render) -> Response:
    with context.database.read() as session:
        found = regressions.listed(session, regressions.still_open(repo.id), most=ALERTS_SHOWN)
        return render(
            "repository.html",
            repo,
            main=builds.of_main(session, repo.id),
            open_count=regressions.count_open(session, repo.id),
            alerts=found,
            around=benchmarks.around(session, found),
            has_history=bool(points.tracks(session, repo.id)),
            has_runner=bool(queue.present_runners(session)),
            builds=builds.latest(session, repo.id, Build.pull_request.is_(None), most=LISTED),
            pulls=builds.of_pull_requests(session, repo.id, LISTED),
            trend=coverage.trend(session, repo.id, TREND_BUILDS),
        )


@router.get("/repos/{owner}/{name}/alerts")
def list_alerts(
    context: Server, repo: SeenRepo, render: Render, all: bool = False, page: Number = 1
) -> Response:
    where = Alert.repository_id == repo.id if all else regressions.still_open(repo.id)
    skip = (page - 1) * ALERTS_A_PAGE
    with context.database.read() as session:
        found = regressions.listed(session, where, most=ALERTS_A_PAGE + 1, skip=min(skip, 2**30))
        around = benchmarks.around(session, found[:ALERTS_A_PAGE])
        searches = regressions.bisections(session, repo.id, LISTED)
    return render(
        "alerts.html",
        repo,
        alerts=found[:ALERTS_A_PAGE],
        more=len(found) > ALERTS_A_PAGE,
        around=around,
        page=page,
        all=all,
        bisections=searches,
    )


@router.get("/alerts/{alert_id}")
def show_alert(context: Server, alert: SeenAlert, render: Render) -> Response:
    with context.database.read() as session:
        found = regressions.listed(session, Alert.id == alert.id, most=1, brief=False)
        if not found:  # a force-push took its commit away
            raise unseen("alert", alert.id)
        [shown] = found
        repo = session.get_one(Repo, shown.alert.repository_id)
        return render("alert.html", repo, shown=shown, around=benchmarks.around(session, found))


@router.get("/bisections/{bisection_id}")
def show_bisection(context: Server, search: SeenBisection, render: Render) -> Response:
    with context.database.read() as session:
        repo = session.get_one(Repo, search.repository_id)
        its_own = Build.key.startswith(f"bisection/{search.id}/")
        pairs = builds.latest(session, repo.id, its_own, most=search.builds)
    return render(
        "bisection.html",
        repo,
        search=search,
        pairs=pairs[::-1],
        subjects={build.head: build.subject for build in pairs},
        conclusion=bisection.conclusion,
    )
