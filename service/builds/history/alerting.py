"""Groups steps into alerts, and tells the merged pull request and the outgoing webhook once."""

import math
import time
from collections.abc import Iterable
from dataclasses import asdict

import httpx
import numpy as np
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from service.analysis.report import UNFINISHED
from service.analysis.steps import Cause
from service.builds.context import Context
from service.builds.publishing import publish
from service.errors import LockstepError
from service.reports import alerts as wording
from service.reports.alerts import Notice, Shift
from service.store import alerts, tasks
from service.store.alerts import Alert, Step
from service.store.builds import Build, Job
from service.store.database import insert
from service.store.history import Series, StoredRun, Track
from service.store.repositories import Repo
from service.store.tasks import Task

LONGEST_WAIT = 3600  # seconds for the commit's other jobs, before an alert goes without them
LOOK_SECONDS = 1
WEBHOOK_TIMEOUT = 15


def raise_for(session: Session, track: Track, steps: Iterable[Step]) -> None:
    """What an imported run shows is old news: it is listed, and nobody is told."""
    if track.retired:
        return
    ids: dict[str, int] = {}
    for step in steps:
        release = step.detail if step.cause == Cause.DRIFT else ""
        name = f"drift/{release}" if release else step.commit
        key = {"repository_id": track.repository_id, "key": name}
        if name not in ids:
            made = insert(session, Alert).values(**key, commit=step.commit, release=release)
            session.execute(made.on_conflict_do_nothing())
            ids[name] = session.scalars(select(Alert.id).filter_by(**key)).one()
        step.alert_id = ids[name]
        if step.worse is not False and session.get_one(StoredRun, step.run_id).job_id:
            tasks.request(session, "alert", step.alert_id, track.repository_id)


def reckon(session: Session, changed: Iterable[Step]) -> None:
    """A loss is won back once the code's later steps undo it to within the threshold."""
    for series_id in {step.series_id for step in changed}:
        series = session.get_one(Series, series_id)
        code = [step for step in alerts.steps_of(session, series) if step.cause == Cause.CODE]
        code = _drop_repeats(session, code)
        loss = [(1 if step.worse else -1) * abs(math.log(step.ratio or 1e9)) for step in code]
        for index, step in enumerate(code):
            least = np.cumsum(loss[index:])[1:].min(initial=math.inf)
            step.recovered = bool(step.worse and least <= math.log1p(series.threshold))


def _drop_repeats(session: Session, steps: Iterable[Step]) -> list[Step]:
    """A commit that is measured late repeats the step that a bisection placed on it."""
    first: dict[tuple[int, str], Step] = {}
    for step in steps:
        if (step.series_id, step.commit) in first:
            session.delete(step)
        else:
            first[step.series_id, step.commit] = step
    return list(first.values())


def notice(context: Context, session: Session, alert: Alert) -> Notice:
    repo = session.get_one(Repo, alert.repository_id)
    shifts = [
        Shift(
            benchmark=series.name,
            job=track.job,
            device=track.device,
            series=series.id,
            unit=series.unit,
            before=step.before,
            after=step.after,
            ratio=step.ratio,
            worse=step.worse,
            paired=step.paired,
            since=step.since,
            commit=step.commit,
            unmeasured=step.unmeasured,
            recovered=step.recovered,
        )
        for step, series, track in session.execute(alerts.steps(Step.alert_id == alert.id))
    ]
    url = context.link(repo, f"/alerts/{alert.id}")
    return Notice(alert.id, repo.name, alert.commit, alert.release, shifts, url)


def tell(context: Context, key: str) -> float | None:
    """Later steps of the same commit edit the comment, so they notify nobody again."""
    with context.database.read() as session:
        alert = session.get(Alert, int(key))
        if alert is None or alert.dismissed_by:
            return None
        if time.time() - alert.created_at < LONGEST_WAIT and _more_may_come(session, alert):
            return LOOK_SECONDS
        told = notice(context, session, alert)
    if not told.shifts:
        return None
    repo = context.repo(alert.repository_id)
    if context.settings.alert_webhook_url and not alert.webhook_sent:
        with context.database.write() as session:  # a task of its own: either may be down
            tasks.request(session, "alert-webhook", alert.id, repo.id)
    if repo.on_github and (number := alert.pull_request or _merged(context, repo, alert)):
        text, subject, remote = wording.comment(told), f"alert-{alert.id}", context.remote(repo)
        publish(
            context, repo, subject, text, lambda id: remote.keep_comment(number, text, id, subject)
        )
    return None


def _more_may_come(session: Session, alert: Alert) -> bool:
    working = select(Task.kind).filter_by(repository_id=alert.repository_id, failures=0)
    if session.scalar(working.where(Task.kind.in_(["record", "examine"])).limit(1)):
        return True
    jobs = select(Job).join(Build).where(Build.on_main, Job.state.in_(UNFINISHED))
    jobs = jobs.where(Job.repository_id == alert.repository_id, Job.commit == alert.commit)
    return any(job.spec.kind != "command" for job in session.scalars(jobs))


def _merged(context: Context, repo: Repo, alert: Alert) -> int | None:
    """Also closes the alert if that pull request's regressions were accepted."""
    pulls = context.remote(repo).pull_requests_of(alert.commit)
    merged = [pull for pull in pulls if pull.merged_as and pull.base_branch == repo.main_branch]
    pull = min(merged, key=lambda each: each.merged_as != alert.commit, default=None)
    if pull is None:
        return None
    with context.database.write() as session:
        reviewed = select(Build.accepted_by).filter_by(
            repository_id=repo.id, pull_request=pull.number, head=pull.head_sha
        )
        accepted = session.scalar(reviewed.where(Build.accepted_by.is_not(None)).limit(1))
        known = {"dismissed_by": accepted} if accepted and not alert.release else {}
        session.execute(
            update(Alert).filter_by(id=alert.id).values(pull_request=pull.number, **known)
        )
    return None if known else pull.number


def call_webhook(context: Context, key: str) -> None:
    url = context.settings.alert_webhook_url
    with context.database.read() as session:
        alert = session.get(Alert, int(key))
        if url is None or alert is None or alert.webhook_sent:
            return
        told = notice(context, session, alert)
    try:
        response = httpx.post(
            url.get_secret_value(),
            json={"text": wording.chat_line(told), **asdict(told)},
            headers={"Idempotency-Key": f"lockstep-alert-{alert.id}"},
            timeout=WEBHOOK_TIMEOUT,
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:  # whose text may hold the secret URL
        raise LockstepError(f"the alert webhook did not answer: {type(error).__name__}") from None
    if not response.is_success:
        raise LockstepError(f"the alert webhook answered {response.status_code}")
    with context.database.write() as session:
        session.execute(update(Alert).filter_by(id=alert.id).values(webhook_sent=True))
