"""What must hold at the end. Each check yields a line for each thing that is wrong."""

import re

from sqlalchemy import select

from service.analysis.report import UNFINISHED
from service.builds import reporting
from service.reports.comment import comment
from service.store import files
from service.store.builds import Attempt, Build, BuildState, Job
from service.store.cases import StoredCases
from service.store.deliveries import Delivery
from service.store.tasks import Task

RECURRING = ("facts", "redeliver", "retention", "schedules", "watch")
RESULTS = ("passed", "failed")


def stuck(service, changes, due_by=0):
    """A task that recurs counts only if it was due by then."""
    open_tasks = Task.kind.not_in(RECURRING) | (Task.due_at < due_by)
    unfinished = {
        "build": select(Build.id).filter_by(state=BuildState.OPEN),
        "job": select(Job.id).where(Job.state.in_(UNFINISHED)),
        "attempt": select(Attempt.id).where(Attempt.expires_at.is_not(None)),
        "delivery": select(Delivery.key, Delivery.error).where(Delivery.due_at.is_not(None)),
        "task": select(Task.kind, Task.key, Task.error).where(open_tasks),
    }
    with service.database.read() as session:
        # One snapshot, or work could slip from a table not yet read into one that has been.
        session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
        for what, query in unfinished.items():
            for row in session.execute(query):
                yield f"{what} {' '.join(map(str, row))}"


def lost(service, changes):
    """Each change has one build, which ended as it should, and GitHub knows."""
    for change in changes:
        found = [build.conclusion for build in _builds(service, change)]
        shown = change.hub.checks(change.head)
        if (found, shown) != ([change.conclusion], {"lockstep": change.conclusion}):
            yield f"{change.head} should be a {change.conclusion}: builds {found}, checks {shown}"


def stored_twice(service, changes):
    """A job's result, log, artifact and tests are those of one attempt, each there once."""
    with service.database.read() as session:
        for job in session.scalars(select(Job).where(Job.state.in_(RESULTS))).all():
            accepted = select(Attempt).filter_by(job_id=job.id).where(Attempt.ending.in_(RESULTS))
            attempts = session.scalars(accepted).all()
            if [attempt.number for attempt in attempts] != [job.attempt]:
                yield f"job {job.id} has results from attempts {[a.number for a in attempts]}"
                continue
            [attempt] = attempts
            log = files.read_log(session, attempt.id, 0, attempt.log_size).decode()
            logged = re.findall(r"stamp: (\w+)", log)
            kept = [
                b"".join(files.chunks(service.database, file)).decode()
                for file in files.listed(session, attempt.id, "artifact")
            ]
            tests = session.get(StoredCases, job.id)
            tested = [case.name for case in tests.cases] if tests else []
            if not (logged == kept == tested and len(logged) == 1):
                yield f"job {job.id} has the log {logged}, artifacts {kept} and tests {tested}"


def wrong_comments(service, changes):
    for change in changes:
        if change.pull_request and (builds := _builds(service, change)):
            current = comment(reporting.report(service.context, builds[-1].id)).strip()
            found = [text.partition("\n")[2] for text in change.hub.comments(change.pull_request)]
            if [text.strip() for text in found] != [current]:
                yield f"{change.hub.name}#{change.pull_request} has {[t[:60] for t in found]}"


def crashes(service, changes):
    """No process ends by itself, or meets a fault that it has no message for."""
    for process in service.processes:
        log = process.log.read_text()
        if "Traceback" in log:
            yield f"{process.log.name} has a {log[log.index('Traceback') :][:8000]}"
        elif process.poll() not in (None, -9):
            yield f"{process.log.name} ends in status {process.returncode}: {log[-300:]}"


CHECKS = lost, stuck, stored_twice, wrong_comments, crashes


def problems(service, changes):
    """By check. Empty if all is well."""
    return {check.__name__: found for check in CHECKS if (found := list(check(service, changes)))}


def _builds(service, change):
    with service.database.read() as session:
        return session.scalars(select(Build).filter_by(head=change.head).order_by(Build.id)).all()
