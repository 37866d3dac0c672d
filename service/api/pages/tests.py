"""A job's tests over its recent runs."""

from fastapi import APIRouter, Response

from service.api.access import SeenRepo, Server
from service.api.pages.rendering import Page, Render
from service.api.shapes import OptionalText, Text
from service.builds.browsing import tests

router = APIRouter(route_class=Page)


@router.get("/repos/{owner}/{name}/tests")
def show_tests(
    context: Server,
    repo: SeenRepo,
    render: Render,
    job: Text = "",
    all: bool = False,
    find: Text = "",
    test: OptionalText = None,
) -> Response:
    database = context.database
    with database.read() as session:
        labels = tests.labels(session, repo.id)
    job = job or next(iter(labels), "")
    runs = [] if all else tests.runs(database, repo.id, job, only_main=True)
    values = {"labels": labels, "label": job, "all": not runs, "find": find}
    runs = runs or tests.runs(database, repo.id, job, only_main=False)
    if test is not None:
        return render("test.html", repo, runs=runs, past=tests.pasts(runs, [test])[0], **values)
    if not runs:
        return render("tests.html", repo, runs=runs, **values)
    newest = runs[-1]
    names = newest.digest.slowest
    if find:
        names = [case.name for case in tests.matching(database, newest.job.id, find)]
    return render(
        "tests.html",
        repo,
        runs=runs,
        flaky=tests.flaky(runs),
        failing=tests.failing(runs),
        listed=tests.pasts(runs, names[: tests.MOST_ROWS]),
        found=len(names),
        **values,
    )
