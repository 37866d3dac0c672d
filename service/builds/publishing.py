"""Makes GitHub show what the database says. Each function is a task, repeated until it succeeds."""

import hashlib
from collections.abc import Callable

from sqlalchemy import func, select, update

from service.analysis.drift import Finding
from service.analysis.environment import differences
from service.analysis.report import FAILED, Report
from service.builds import drift, reporting
from service.builds.context import Context
from service.github.checks import Annotation, Check, State
from service.reports import drift as drift_issue
from service.reports.comment import comment as comment_text
from service.reports.coverage import annotations
from service.store import publications
from service.store.builds import Build, BuildState, Role, Trigger, jobs
from service.store.repositories import Repo
from service.words import short

CHECK_NAME = "lockstep"


def comment(context: Context, key: str) -> None:
    """A pull request's one comment shows its newest build."""
    repository_id, number = map(int, key.split("/"))
    repo = context.repo(repository_id)
    with context.database.read() as session:
        newest = session.scalar(
            select(Build.id)
            .filter_by(repository_id=repo.id, pull_request=number)
            .where(Build.trigger != Trigger.MANUAL)
            .order_by(Build.id.desc())
        )
    if repo.on_github and newest:
        text, remote = comment_text(reporting.report(context, newest)), context.remote(repo)
        publish(
            context,
            repo,
            f"comment/{number}",
            text,
            lambda id: remote.keep_comment(number, text, id),
        )


def check(context: Context, key: str) -> None:
    """A commit has one check, and one more for its tags and for each schedule."""
    repository_id, commit = key.split("/")
    repo = context.repo(int(repository_id))
    if not repo.on_github:
        return
    with context.database.read() as session:
        newest = (
            select(func.max(Build.id))
            .filter_by(repository_id=repo.id, head=commit)
            .where(Build.trigger != Trigger.MANUAL)
            .group_by(Build.trigger, Build.pull_request, Build.branch, Build.schedule)
        )
        # The last of a name wins. So a stranger cannot take over a check by proposing its commit,
        # and a push, which no base holds to its rules, cannot answer for a pull request.
        builds = session.scalars(
            select(Build)
            .where(Build.id.in_(newest))
            .order_by(Build.trusted, Build.state != BuildState.CANCELLED)
            .order_by(Build.pull_request.is_not(None), Build.id)
        )
        by_name = {_check_name(build): build for build in builds}
    for name, build in by_name.items():
        _keep_check(context, repo, name, build)


def conclude(context: Context, key: str) -> None:
    build_id = int(key)
    conclusion = reporting.report(context, build_id).conclusion
    with context.database.write() as session:
        ended = update(Build).where(Build.id == build_id, Build.state != BuildState.OPEN)
        session.execute(ended.values(conclusion=conclusion))


def issue(context: Context, key: str) -> None:
    """A schedule's one issue follows its newest build."""
    repository_id, schedule = key.split("/", 1)
    repo = context.repo(int(repository_id))
    if not repo.on_github:
        return
    with context.database.read() as session:
        newest = select(Build).filter_by(repository_id=repo.id, schedule=schedule)
        build = session.scalars(newest.order_by(Build.id.desc()).limit(1)).one()
        report, current = reporting.report(context, build.id), jobs(session, build.id)
        shown = {job.label: job for job in report.jobs}
        drifted = []
        for job in current:
            if job.role == Role.HEAD and job.baseline_id and not shown[job.label].soft:
                step, tests = drift.next_step(session, job, current), shown[job.label].tests
                drifted.append(
                    drift_issue.Drifted(
                        label=job.label,
                        moved=differences(*drift.environments(session, job)),
                        finding=step if isinstance(step, Finding) else None,
                        failing_tests=[case.name for case in tests.newly_failing] if tests else [],
                        url=shown[job.label].url,
                    )
                )
    remote, subject = context.remote(repo), f"drift/{schedule}"
    if drifted:
        title, text = drift_issue.title(drifted), drift_issue.body(build.head, drifted)
        publish(context, repo, subject, text, lambda _: remote.keep_issue(subject, title, text))
    elif report.conclusion in ("success", "neutral") and not any(
        job.state in FAILED and not job.soft for job in report.jobs
    ):
        text = f"The scheduled build passes again, on {short(build.head)}."
        publish(context, repo, subject, "closed", lambda _: remote.close_issue(subject, text))


def publish(
    context: Context,
    repo: Repo,
    subject: str,
    content: str,
    send: Callable[[int | None], int | None],
) -> None:
    """Calls `send` unless GitHub is known to show `content`. It takes and gives GitHub's id."""
    digest = hashlib.sha256(content.encode()).hexdigest()
    with context.database.read() as session:
        last = publications.find(session, repo.id, subject)
    if last.digest == digest:
        return
    with context.database.write() as session:
        mark = publications.begin(session, repo.id, subject)
    try:
        remote_id = send(last.remote_id)
    except Exception:
        with context.database.write() as session:  # it may have arrived, over another's
            publications.begin(session, repo.id, subject)
        raise
    with context.database.write() as session:
        publications.end(session, repo.id, subject, mark, digest, remote_id)


def _check_name(build: Build) -> str:
    occasion = "tag" if build.trigger == Trigger.TAG else build.schedule
    return f"{CHECK_NAME}/{occasion}" if occasion else CHECK_NAME


def _keep_check(context: Context, repo: Repo, name: str, build: Build) -> None:
    report = reporting.report(context, build.id)
    wanted = Check(
        name=name,
        state=_state(build, report),
        title=report.summary,
        url=report.url,
        key=str(build.id),
    )
    if context.github().app:  # a status has no room for more, and a commit may get only 1,000
        covered = report.coverage if report.conclusion != "pending" else None
        notes = [Annotation(**each._asdict()) for each in annotations(covered)] if covered else []
        wanted = wanted.model_copy(update={"summary": comment_text(report), "annotations": notes})
    remote, subject = context.remote(repo), f"check/{build.head}/{name}"
    publish(
        context,
        repo,
        subject,
        wanted.model_dump_json(),
        lambda _: remote.keep_check(build.head, wanted),
    )


def _state(build: Build, report: Report) -> State:
    if build.state == BuildState.CANCELLED:
        return "cancelled"
    if report.conclusion != "pending":
        return report.conclusion
    if report.awaiting_approval:
        return "action_required"
    idle = all(job.state in ("waiting", "queued", "skipped") for job in report.jobs)
    return "queued" if idle else "running"
