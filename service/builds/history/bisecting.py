"""A bisection on the runners: each pair is a build of one job, and each end asks for the next."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.analysis import bisection
from service.analysis.bisection import Finding, Pair, Probe
from service.analysis.comparison import Verdict
from service.analysis.report import FAILED
from service.analysis.steps import Cause
from service.builds import actions, planning, progress, reporting
from service.builds.context import Context, in_own_history, keep
from service.builds.history import alerting
from service.builds.submitting import fetch_ref
from service.errors import LockstepError
from service.git.line import commits_between
from service.pipeline import config
from service.protocol.job import JobSpec
from service.reports.text import one_line
from service.store import alerts, mainline, tasks
from service.store.alerts import Bisection, Step
from service.store.builds import Build, Job, Trigger, jobs
from service.store.database import locked
from service.store.history import Series, StoredRun, Track
from service.store.mainline import MainCommit
from service.store.repositories import Repo

MOST_BUILDS = 60
LOOK_SECONDS = 10  # for a job that ends with no result; one with a result wakes the task itself


def begin(
    context: Context, repo: Repo, by: str, good: str, bad: str, job: str | None, keyword: str
) -> Bisection:
    mirror, bad, _ = fetch_ref(context, repo, bad)
    commits = commits_between(mirror, good, bad)
    keep(mirror, commits[-1])
    spec = _chosen(config.measuring_jobs(planning.read_config(mirror, commits[-1])), job)
    trusted = in_own_history(mirror, commits[-1])
    if not trusted and bad == commits[-1]:  # naming the SHA is an approval
        actions.approve(context, repo, bad, by)
    with context.database.write() as session:
        spec = spec.model_copy(update={"keyword": keyword})
        return _add(session, repo.id, spec, commits, [], trusted, by)


def _chosen(specs: list[JobSpec], name: str | None) -> JobSpec:
    for spec in specs:
        if name is None or spec.answers_to(name):
            return spec
    labels = ", ".join(repr(spec.label) for spec in specs) or "none"
    raise LockstepError(f"name a job that measures; the bad commit has {labels}")


def take_on(session: Session, track: Track, steps: Sequence[Step]) -> list[Step]:
    """Bisects the losses that span unmeasured commits. Returns the other steps."""
    spans: dict[tuple[int, str], list[Step]] = defaultdict(list)
    for step in steps:
        if step.worse and step.unmeasured > 0:
            spans[step.run_id, step.since].append(step)
    for (run_id, since), group in spans.items():
        run = session.get_one(StoredRun, run_id)
        good = mainline.find(session, track.repository_id, since)
        job = session.get(Job, run.job_id) if run.job_id else None
        if good is None or job is None or job.uploaded:
            continue  # no runner knows how to run it
        ours = select(MainCommit.commit).filter_by(repository_id=track.repository_id)
        between = ours.where(MainCommit.position.between(good.position, run.position))
        commits = list(session.scalars(between.order_by(MainCommit.position)))
        names = [session.get_one(Series, step.series_id).name for step in group]
        made = _add(session, track.repository_id, job.spec, commits, names, trusted=True, actor="")
        for step in group:
            step.bisection_id = made.id
    return [step for step in steps if step.bisection_id is None]


def _add(
    session: Session,
    repository_id: int,
    spec: JobSpec,
    commits: list[str],
    benchmarks: list[str],
    trusted: bool,
    actor: str,
) -> Bisection:
    made = Bisection(
        repository_id=repository_id,
        spec=spec,
        commits=commits,
        probes={name: [] for name in benchmarks},
        trusted=trusted,
        actor=actor,
    )
    session.add(made)
    session.flush()
    tasks.request(session, "bisect", made.id, repository_id)
    return made


def advance(context: Context, key: str) -> float | None:
    with context.database.read() as session:
        search = session.get(Bisection, int(key))
        if search is None or search.findings is not None:
            return None
        job = jobs(session, search.build_id)[0] if search.build_id else None
    if job and not job.finished:
        return LOOK_SECONDS
    probes = _with_result(context, search, job) if job else search.probes
    outcomes = {name: bisection.advance(search.commits, each) for name, each in probes.items()}
    wanted = [each for each in outcomes.values() if not isinstance(each, Finding)]
    pair = wanted[0] if wanted else None if probes else (search.commits[0], search.commits[-1])
    stopped = Finding(problem=f"it was stopped at the limit of {MOST_BUILDS} pairs")
    if job and job.state not in ("passed", *FAILED):
        pair, stopped = None, Finding(problem=f"its job gave no result: {job.message or job.state}")
        outcomes = dict.fromkeys(outcomes, stopped)
    repo = context.repo(search.repository_id)
    subject = context.mirror_with(repo, pair[1]).subject(pair[1]) if pair else ""

    with context.database.write() as session:
        current = locked(session, Bisection, search.id)
        if (current.builds, current.findings) != (search.builds, None):
            return None
        current.probes = probes
        if pair and search.builds < MOST_BUILDS:
            _measure(session, current, pair, one_line(subject))
            return LOOK_SECONDS
        current.findings = {
            name: each if isinstance(each, Finding) else stopped for name, each in outcomes.items()
        }
        _place_steps(session, current)
    return None


def _with_result(context: Context, search: Bisection, job: Job) -> dict[str, list[Probe]]:
    assert job.base
    pair, comparison = (job.base, job.commit), reporting.comparison(context.database, job.id)
    if comparison is None or all(row.previous is None for row in comparison.rows):
        failed = Probe(*pair, problem=one_line(job.message or f"its job {job.state}"))
        return {name: [*each, failed] for name, each in (search.probes or {"": []}).items()}
    probes = search.probes or {bisection.to_follow(comparison.rows): []}
    rows = {row.name: row for row in comparison.rows}
    return {
        name: [*each, bisection.probe_of(pair, name, rows.get(name))]
        for name, each in probes.items()
    }


def _measure(session: Session, search: Bisection, pair: Pair, subject: str) -> None:
    spec = search.spec
    if len(search.probes) == 1:  # several share each pair, so they need the whole suite
        spec = spec.model_copy(update={"keyword": next(iter(search.probes))})
    search.builds += 1
    build = Build(
        repository_id=search.repository_id,
        key=f"bisection/{search.id}/{search.builds}",
        trigger=Trigger.MANUAL,
        base=pair[0],
        head=pair[1],
        subject=subject,
        actor=search.actor,
        trusted=search.trusted,
        note=f"This is pair {search.builds} of bisection {search.id}.",
    )
    session.add(build)
    session.flush()
    search.build_id = build.id
    session.add(
        Job(
            build_id=build.id,
            repository_id=build.repository_id,
            label=spec.label,
            spec=spec,
            commit=build.head,
            base=build.base,
            trusted=search.trusted,
            needs_approval=None if search.trusted else search.commits[-1],
        )
    )
    progress.advance(session, build)


def _place_steps(session: Session, search: Bisection) -> None:
    """The alert waited for this, so that it goes to the right pull request."""
    waiting = session.execute(alerts.steps(Step.bisection_id == search.id)).all()
    for step, series, track in waiting:
        found = (search.findings or {})[series.name]
        if found.suspects and not found.problem:
            step.since, step.commit = found.last_good, found.suspects[-1]
            step.unmeasured = len(found.suspects) - 1
        elif (
            not step.paired
            and not found.suspects
            and found.row
            and found.row.verdict is Verdict.UNCHANGED
        ):
            step.cause, step.detail = Cause.ENVIRONMENT, "a paired run shows no change in the code"
            continue
        alerting.raise_for(session, track, [step])
    alerting.reckon(session, [step for step, _, _ in waiting])
