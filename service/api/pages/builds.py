"""Builds, and each job with its log, tests and files."""

from collections.abc import Iterator

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from service.api.access import SeenBuild, SeenJob, SeenRepo, Server
from service.api.jobs import INERT, LOG_PAGE
from service.api.pages.rendering import Page, Render
from service.api.shapes import Number, OptionalNumber, Text
from service.builds import reporting
from service.builds.browsing import builds, tests
from service.reports.web.comparison import Table
from service.reports.wording import failures
from service.store import files
from service.store.builds import Build, Job, jobs
from service.store.cases import StoredCases

BUILDS_A_PAGE, TESTS_A_PAGE = 50, 100

router = APIRouter(route_class=Page)


@router.get("/repos/{owner}/{name}/builds")
def list_builds(
    context: Server,
    repo: SeenRepo,
    render: Render,
    branch: Text = "",
    pull_request: OptionalNumber = None,
    before: OptionalNumber = None,
) -> Response:
    where = [Build.branch == branch.strip()] if branch else []
    where += [Build.pull_request == pull_request] if pull_request else []
    where += [Build.id < before] if before else []
    with context.database.read() as session:
        found = builds.latest(session, repo.id, *where, most=BUILDS_A_PAGE + 1)
    return render(
        "builds.html",
        repo,
        builds=found[:BUILDS_A_PAGE],
        more=len(found) > BUILDS_A_PAGE,
        branch=branch,
        pull_request=pull_request,
    )


@router.get("/builds/{build_id}")
def show_build(context: Server, build: SeenBuild, render: Render) -> Response:
    with context.database.read() as session:
        current = jobs(session, build.id)
        artifacts = builds.artifacts(session, Job.build_id == build.id, ~Job.replaced)
    report = reporting.report(context, build.id)  # second, so that it shows all up to `seen_at`
    shown = builds.paired(report, current)
    return render(
        "build.html",
        context.repo(build.repository_id),
        build=build,
        report=report,
        shown=shown,
        seen_at=max([build.created_at, *(job.finished_at or 0 for job in current)]),
        extra=[job for job in current if job.role != "head"],
        matrices=builds.matrices(shown),
        tables=[(job, Table(each.comparison, {})) for job, each in shown if each.comparison],
        tests=[
            ("Failing tests", "bad", failures(report.jobs, lambda found: found.newly_failing)),
            ("Failing on the base too", "warn", failures(report.jobs, lambda f: f.already_failing)),
            ("Flaky tests", "warn", failures(report.jobs, lambda found: found.flaky)),
        ],
        artifacts=artifacts,
    )


@router.get("/jobs/{job_id}")
def show_job(
    context: Server, job: SeenJob, render: Render, attempt: OptionalNumber = None
) -> Response:
    report = reporting.report(context, job.build_id)
    with context.database.read() as session:
        shown = {ours.id: each for ours, each in builds.paired(report, jobs(session, job.build_id))}
        return render(
            "job.html",
            context.repo(job.repository_id),
            job=job,
            build=session.get_one(Build, job.build_id),
            report=report,
            shown=shown.get(job.id),
            attempts=builds.attempts(session, job),
            number=attempt or job.attempt,
            others=builds.other_runs(session, job),
            counts=session.get(StoredCases, job.id),
            artifacts=builds.artifacts(session, Job.id == job.id),
        )


@router.get("/jobs/{job_id}/tests")
def job_tests(
    context: Server, job: SeenJob, render: Render, find: Text = "", page: Number = 1
) -> Response:
    found = tests.matching(context.database, job.id, find) if job.finished else []
    return render(
        "job_tests.html",
        context.repo(job.repository_id),
        job=job,
        cases=found[(page - 1) * TESTS_A_PAGE : page * TESTS_A_PAGE],
        count=len(found),
        more=len(found) > page * TESTS_A_PAGE,
        find=find,
        page=page,
    )


@router.get("/jobs/{job_id}/log.txt")
def whole_log(context: Server, job: SeenJob, attempt: OptionalNumber = None) -> Response:
    with context.database.read() as session:
        numbered = {each.number: each for each in builds.attempts(session, job)}

    def pieces() -> Iterator[bytes]:
        if found := numbered.get(attempt or job.attempt):
            for start in range(0, found.log_size, LOG_PAGE):
                with context.database.read() as session:
                    piece = files.read_log(session, found.id, start, start + LOG_PAGE)
                yield piece

    headers = INERT | {"Content-Disposition": f"attachment; filename=job-{job.id}.log"}
    return StreamingResponse(pieces(), media_type="text/plain", headers=headers)
