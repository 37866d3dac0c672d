"""Comparisons: a job's, or that of any two measured commits of the main branch."""

from typing import Any, Literal

import orjson
from fastapi import APIRouter, Response

from service.api.access import SeenJob, SeenRepo, Server
from service.api.pages.assets import compressed
from service.api.pages.rendering import HEADERS, Page, Render, Renderer, changed, link, redirect
from service.api.shapes import OptionalText, Text
from service.builds.browsing import benchmarks, comparisons
from service.errors import LockstepError
from service.reports import output
from service.reports.web.comparison import Table
from service.store import mainline
from service.store.builds import Build
from service.store.history import StoredRun, Track
from service.store.repositories import Repo

Format = Literal["page", "csv", "json", "rows"]  # rows: those that the page loads when it must
RECENT_COMMITS = 30  # suggested in the form

router = APIRouter(route_class=Page)


@router.get("/jobs/{job_id}/comparison")
def of_job(context: Server, job: SeenJob, render: Render, format: Format = "page") -> Response:
    table = comparisons.of_job(context, job)
    with context.database.read() as session:
        build = session.get_one(Build, job.build_id)
    return _answer(
        render,
        context.repo(job.repository_id),
        table,
        format,
        job.label,
        base=job.base or build.base,
        head=job.commit,
        subject=build.subject,
        job=job,
        choices=None,
    )


@router.get("/repos/{owner}/{name}/compare")
def of_commits(
    context: Server,
    repo: SeenRepo,
    render: Render,
    base: Text = "",
    head: Text = "",
    job: OptionalText = None,
    device: OptionalText = None,
    row: OptionalText = None,
    format: Format = "page",
) -> Response:
    """With no base, it is the one that the head was paired with, or else the run before."""
    base, head, job = base.strip(), head.strip(), job or None
    with context.database.read() as session:
        if run := comparisons.run_of(session, repo.id, head, job, device):
            head, paired = run.commit, comparisons.paired_base(session, run)
            job = session.get_one(Track, run.track_id).job
            if paired and base in ("", paired) and format == "page":
                return redirect(link(f"/jobs/{run.job_id}/comparison", row=row))
            base = base or paired or comparisons.before(session, run) or ""
        tracks = benchmarks.tracks(session, repo.id)
        latest = benchmarks.runs(StoredRun.track_id.in_([each.id for each in tracks[:1]]))
        commits = [each.commit for each in session.scalars(latest.limit(RECENT_COMMITS))]
        subjects = benchmarks.subjects(session, repo.id, [head, *commits])
        releases = mainline.releases(session, repo.id)[::-1]
    values: dict[str, Any] = {
        "base": base,
        "head": head,
        "subject": subjects.get(head),
        "job": None,
    }
    values["choices"] = {
        "jobs": list(dict.fromkeys(each.job for each in tracks)),
        "commits": {each.tag: "release" for each in releases}
        | {commit: subjects.get(commit, "") for commit in commits},
    }
    try:
        if not (base and head):
            raise LockstepError(
                "nothing was measured before this commit"
                if run
                else "name both commits, or the job of this one"
            )
        table = comparisons.of_commits(context, repo, base, head, job, device)
    except LockstepError as error:
        if format != "page":
            raise
        problem = str(error) if base or head else ""
        return render("comparison.html", repo, table=None, label=job, problem=problem, **values)
    return _answer(render, repo, table, format, job, **values)


def _answer(
    render: Renderer, repo: Repo, table: Table, format: Format, label: str | None, **values: Any
) -> Response:
    if format == "rows":
        return render("comparison_rows.html", repo, table=table)
    if format == "page":
        device = table.comparison.environment.device
        return render(
            "comparison.html",
            repo,
            table=table,
            label=label,
            rest=changed(render.request, format="rows"),
            history=link(f"/repos/{repo.name}/series", job=label or "", device=device),
            **values,
        )
    if format == "csv":
        data, kind = output.as_csv(table.comparison).encode(errors="replace"), "text/csv"
    else:
        data, kind = orjson.dumps(output.as_json(table.comparison)), "application/json"
    headers = HEADERS | {"Content-Disposition": f"attachment; filename=comparison.{format}"}
    return compressed(render.request, Response(data, 200, headers, kind))
