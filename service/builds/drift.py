"""Pinned re-runs of a scheduled job that fails on a commit where it once passed."""

from collections.abc import Iterator

from sqlalchemy.orm import Session

from service.analysis import drift
from service.analysis.environment import Environment
from service.analysis.report import FAILED
from service.builds.baselines import runs
from service.reports.wording import change
from service.store.builds import Build, Job, Role, Trigger


def search(session: Session, build: Build, job: Job, current: list[Job]) -> None:
    """Adds the next trial as a waiting job. The job's baseline is its last green run."""
    if build.trigger != Trigger.SCHEDULE or job.state not in FAILED:
        return
    if job.baseline_id is None:
        green = session.scalar(runs(build, job.commit, job.label).where(Job.state == "passed"))
        job.baseline_id = green.id if green else None
    if isinstance(step := next_step(session, job, current), drift.NextTrial):
        session.add(
            Job(
                build_id=build.id,
                repository_id=build.repository_id,
                label=job.label,
                role=Role.DRIFT,
                spec=job.spec,
                commit=job.commit,
                base=job.base,
                downstream=job.downstream,
                pins=step.pins,
                fresh=True,
                trusted=job.trusted,
            )
        )


def environments(session: Session, job: Job) -> tuple[Environment, Environment]:
    """Green and red. A set-up that failed recorded nothing, so nothing is known to have moved."""
    green = session.get_one(Job, job.baseline_id).environment
    return (green, job.environment) if green and job.environment else (Environment(), Environment())


def next_step(
    session: Session, job: Job, current: list[Job]
) -> drift.NextTrial | drift.Finding | None:
    """None while a trial runs, or if the job has never passed on its commit."""
    trials = [each for each in current if each.role == Role.DRIFT and each.label == job.label]
    if job.baseline_id is None or not all(trial.finished for trial in trials):
        return None
    green, red = session.get_one(Job, job.baseline_id).environment, job.environment
    if green is None:
        return drift.Finding("unknown", [])
    outcomes = [drift.Trial(trial.pins, _outcome(trial)) for trial in trials]
    return drift.step(green, red, outcomes, can_pin="Julia" not in (red or green).interpreter)


def notes(session: Session, build: Build, current: list[Job]) -> Iterator[str]:
    if build.trigger != Trigger.SCHEDULE:
        return
    for job in current:
        found = next_step(session, job, current) if job.role == Role.HEAD else None
        if isinstance(found, drift.Finding) and found.pins:
            guilty = ", ".join(map(change, found.guilty))
            pins = ", ".join(f"{name}=={version}" for name, version in found.pins.items())
            yield f"{job.label} fails because of {guilty}; it passes with {pins}."


def _outcome(trial: Job) -> drift.TrialOutcome:
    """A run proves something only if it really had the pinned versions."""
    had = trial.environment.packages if trial.environment else {}
    pinned = all(had.get(name, version) == version for name, version in trial.pins.items())
    if not (had and pinned) or trial.state not in ("passed", "failed", "timed_out"):
        return "uninstallable"
    return "passed" if trial.state == "passed" else "failed"
