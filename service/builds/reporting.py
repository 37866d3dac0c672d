"""A build's Report, from what the database holds."""

import functools
import importlib

from sqlalchemy.orm import Session

from service.analysis.comparison import Comparison
from service.analysis.environment import differences
from service.analysis.report import FAILED, JobReport, Report
from service.builds import baselines, cases, coverage, drift, uploaded
from service.builds.context import Context
from service.builds.history import judging
from service.builds.rules import Rules
from service.store.builds import Build, Job, Role, StoredMeasurement, Trigger, jobs
from service.store.cases import StoredCases
from service.store.database import Database
from service.store.repositories import Repo
from service.words import short, some


def report(context: Context, build_id: int) -> Report:
    with context.database.read() as session:
        build = session.get_one(Build, build_id)
        repo = session.get_one(Repo, build.repository_id)
        current = jobs(session, build.id)
        pipeline = [job for job in current if job.role == Role.HEAD]
        notes = [build.note, *drift.notes(session, build, current)]
        if build.accepted_reason:
            notes.append(f"Accepted because: {build.accepted_reason}")
        if late := uploaded.awaited(session, build, pipeline):
            notes.append(
                f"Waiting for another CI to upload {some(late)}, as it did before. "
                "If it will not, accept the build to merge without."
            )
        found = Report(
            head=build.head,
            base=build.base,
            jobs=[_job(context, session, repo, build, job) for job in pipeline]
            + [JobReport(label, "waiting", restored=True, uploaded=True) for label in late],
            coverage=coverage.summarise(context, build),
            target=build.target,
            behind=build.behind,
            url=context.link(repo, f"/builds/{build.id}"),
            takes_commands=bool(build.pull_request) and build.trigger != Trigger.MANUAL,
            awaiting_approval=any(
                job.state == "waiting" and job.needs_approval == build.head for job in pipeline
            ),
            error=build.error or None,
            superseded_by=build.superseded_by,
            notes=list(filter(None, notes)),
        )
        return judging.add_section(context, session, build, current, found)


def warm_up() -> None:
    """Loads what a comparison needs while its job runs, so that its comment does not wait."""
    for module in ("service.analysis.verdicts", "pandas"):
        importlib.import_module(module)


@functools.lru_cache(maxsize=16)
def comparison(database: Database, job_id: int) -> Comparison | None:
    """Of a job that has ended."""
    from service.analysis.verdicts import compare  # SciPy stays out of an idle server

    with database.read() as session:
        stored = session.get(StoredMeasurement, job_id)
    return compare(stored.measurement) if stored else None


def _job(context: Context, session: Session, repo: Repo, build: Build, job: Job) -> JobReport:
    rules, measures = Rules.of(job), job.spec.kind != "command"
    baseline = session.get(Job, job.baseline_id) if job.baseline_id else None
    if baseline and not baseline.finished:  # nothing is blamed on the change before that ends
        reason = ": ".join(filter(None, ["it is being run on the base too", baseline.message]))
        return JobReport(job.label, "running", reason, url=context.link(repo, f"/jobs/{job.id}"))
    ran = job.state in baselines.RAN
    tests = session.get(StoredCases, job.id) if ran else None
    before, now = baseline.environment if baseline else None, job.environment
    judged = baseline and baseline.state in baselines.RAN and build.trigger != Trigger.SCHEDULE
    return JobReport(
        label=job.label,
        state=job.state,
        reason=job.message,
        skip_cause=job.skip_cause,
        soft=rules.soft_fail is True or rules.is_soft(job.state, job.exit_status),
        measures=measures,
        uploaded=job.uploaded,
        downstream=_tested(job, rules),
        required=rules.required,
        restored=rules.restored,
        accepted_by=rules.accepted_by,
        note=_note(build, job, rules),
        fails_on_base=baseline.state in FAILED if baseline and judged else None,
        seconds=job.finished_at - job.started_at if job.finished_at and job.started_at else None,
        url=context.link(repo, f"/jobs/{job.id}") if job.attempt else None,
        comparison=comparison(context.database, job.id) if measures and ran else None,
        base=job.base,
        tests=cases.findings(context.database, session, build, job, tests) if tests else None,
        unreadable=tests.unreadable if tests else [],
        differences=differences(before, now) if before and now else [],
    )


def _note(build: Build, job: Job, rules: Rules) -> str:
    named = job.spec.downstream
    stand_in = f"that pull request stands in for {named.ref}" if named and rules.companion else ""
    reaches_back = job.base and job.base != build.base
    gap = f"its base is {short(job.base)}, to take in unmeasured commits" if reaches_back else ""
    return "; ".join(filter(None, [stand_in, gap, rules.note]))


def _tested(job: Job, rules: Rules) -> str:
    if rules.companion:
        return f"{rules.companion.repository}#{rules.companion.number}"
    named = job.spec.downstream
    return f"{named.repository}@{named.ref}" if named else ""
