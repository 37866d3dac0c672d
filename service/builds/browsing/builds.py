"""Lists of builds, and one build's jobs as its page lays them out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from service.analysis.report import JobReport, Report
from service.store.builds import Attempt, Build, BuildState, Job, Role
from service.store.files import File

MOST_ARTIFACTS = 200

Shown = tuple[Job, JobReport]


@dataclass(frozen=True)
class Matrix:
    """The cells of a job with several axes. The last runs across, and the others down."""

    name: str
    columns: list[str]
    rows: dict[str, dict[str, Shown]]


def latest(
    session: Session, repository_id: int, *where: ColumnElement[bool], most: int
) -> list[Build]:
    ours = select(Build).where(Build.repository_id == repository_id, *where)
    return list(session.scalars(ours.order_by(Build.id.desc()).limit(most)))


def of_main(session: Session, repository_id: int) -> Build | None:
    """The newest that has a verdict, or else the newest."""
    ended = Build.state == BuildState.FINISHED, Build.conclusion != "pending"
    found = latest(session, repository_id, Build.on_main.is_(True), *ended, most=1)
    found = found or latest(session, repository_id, Build.on_main.is_(True), most=1)
    return found[0] if found else None


def of_pull_requests(session: Session, repository_id: int, most: int) -> list[Build]:
    """Each one's newest."""
    newest = (
        select(func.max(Build.id))
        .where(Build.repository_id == repository_id, Build.pull_request.is_not(None))
        .group_by(Build.pull_request)
        .order_by(func.max(Build.id).desc())
        .limit(most)
    )
    return latest(session, repository_id, Build.id.in_(session.scalars(newest).all()), most=most)


def paired(report: Report, jobs: list[Job]) -> list[Shown]:
    by_label = {job.label: job for job in jobs if job.role == Role.HEAD}
    return [(by_label[each.label], each) for each in report.jobs if each.label in by_label]


def matrices(shown: list[Shown]) -> list[Matrix]:
    cells: dict[str, dict[str, dict[str, Shown]]] = defaultdict(lambda: defaultdict(dict))
    for job, report in shown:
        if len(job.spec.cell) > 1:
            *down, across = (f"{axis}={value}" for axis, value in job.spec.cell.items())
            cells[job.spec.name][", ".join(down)][across] = job, report
    return [
        Matrix(name, list(dict.fromkeys(column for row in rows.values() for column in row)), rows)
        for name, rows in cells.items()
    ]


def artifacts(session: Session, *where: ColumnElement[bool]) -> Sequence[tuple[File, int, str]]:
    """Of each job's latest attempt, with the job's id and label. One more than is shown."""
    found = (
        select(File, Job.id, Job.label)
        .join(Attempt, Attempt.id == File.attempt_id)
        .join(Job, (Job.id == Attempt.job_id) & (Job.attempt == Attempt.number))
        .where(File.complete, *where)
        .order_by(Job.id, File.path)
    )
    return session.execute(found.limit(MOST_ARTIFACTS + 1)).all()


def attempts(session: Session, job: Job) -> list[Attempt]:
    return list(session.scalars(select(Attempt).filter_by(job_id=job.id).order_by(Attempt.number)))


def other_runs(session: Session, job: Job) -> list[Job]:
    """Re-runs of it in the same build, and its runs on the base or with pins."""
    same = select(Job).filter_by(build_id=job.build_id, label=job.label).where(Job.id != job.id)
    return list(session.scalars(same.order_by(Job.id)))
