"""The same job on the base: a stored run where one will do, else a run on demand."""

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from service.analysis.report import FAILED
from service.builds.rules import Rules
from service.protocol.job import JobSpec
from service.store.builds import Build, Job, Role, Trigger
from service.store.cases import StoredCases

RAN = ("passed", *FAILED)


def provide(session: Session, build: Build, job: Job) -> None:
    """Gives a job that has just ended its baseline. A new run is added as a waiting job."""
    if job.role == Role.BASE and job.state == "setup_failed" and job.pins:
        # The change moved a requirement, so the base cannot have the head's versions.
        job.replaced = True
        head = select(Job).filter_by(build_id=build.id, baseline_id=job.id)
        _run(session, build, session.scalars(head).one(), job.spec, {})
    rules = Rules.of(job)
    spec = rules.base_spec
    if not (build.base and spec and job.role == Role.HEAD):
        return
    # A measurement holds both sides, and a scheduled job is compared with its own last run.
    if not spec.kind == job.spec.kind == "command" or build.trigger == Trigger.SCHEDULE:
        return

    cases = session.get(StoredCases, job.id)
    blamed = job.state != "passed" or bool(cases and cases.failed)
    exact = blamed or (rules.coverage_gates and bool(job.spec.coverage))
    stored = session.scalars(runs(build, build.base, job.label).where(Job.build_id != build.id))
    for candidate in stored:
        if candidate.uploaded or candidate.state == "setup_failed":
            continue
        fits = candidate.environment == job.environment or not exact
        if fits and candidate.downstream == job.downstream:
            job.baseline_id = candidate.id
            return
    if blamed or (job.spec.coverage and spec.coverage):
        _run(session, build, job, spec, job.environment.packages if job.environment else {})


def runs(build: Build, commit: str, label: str) -> Select[Job]:
    """The runs of a job on a commit that may serve `build`, newest first."""
    serves_all = Job.trusted & Build.pull_request.is_(None)
    # It ran none of the pull request's code. One that failed may have been unlucky, and runs again.
    for_earlier_push = (
        Job.trusted
        & (Build.pull_request == build.pull_request)
        & (Job.role == Role.BASE)
        & (Job.state == "passed")
    )
    return (
        select(Job)
        .join(Build)
        .where(Job.repository_id == build.repository_id, Job.commit == commit, Job.label == label)
        .where(Job.state.in_(RAN), Job.role != Role.DRIFT)
        .where(serves_all | for_earlier_push | (Build.id == build.id))
        .order_by(Job.id.desc())
    )


def _run(session: Session, build: Build, job: Job, spec: JobSpec, pins: dict[str, str]) -> None:
    baseline = Job(
        build_id=build.id,
        repository_id=build.repository_id,
        label=job.label,
        role=Role.BASE,
        spec=spec,
        commit=build.base,
        downstream=job.downstream if spec.downstream else None,
        pins=pins,
        fresh=not pins,  # a side built long ago would hide that a dependency has broken since
        trusted=job.trusted,
    )
    session.add(baseline)
    session.flush()
    job.baseline_id = baseline.id
