"""A measured job of the main branch becomes a run of its history."""

from sqlalchemy.orm import Session

from service.analysis.results import side_of
from service.builds import reporting
from service.builds.context import Context
from service.builds.history import line
from service.protocol.runner import JobResult
from service.store import history, mainline, tasks
from service.store.builds import Build, Job, Role, StoredMeasurement
from service.store.history import Entry

EXAMINE_DELAY = 0.5  # seconds; runs that come together are examined together


def on_result(session: Session, build: Build, job: Job, result: JobResult) -> None:
    if makes_history(build) and job.role == Role.HEAD and job.trusted and result.measurement:
        tasks.request(session, "record", job.id, job.repository_id)
    if build.key.startswith("bisection/"):
        tasks.request(session, "bisect", build.key.split("/")[1], job.repository_id)


def makes_history(build: Build) -> bool:
    return build.on_main and build.is_baseline


def record(context: Context, key: str) -> None:
    with context.database.read() as session:
        job, stored = session.get(Job, int(key)), session.get(StoredMeasurement, int(key))
    if job is None or stored is None:
        return
    repo, comparison = (
        context.repo(job.repository_id),
        reporting.comparison(context.database, job.id),
    )
    if (place := line.locate(context, repo, job.commit)) is None:  # it was force-pushed away
        return
    assert comparison
    run = side_of(stored.measurement)
    with context.database.write() as session:
        paired_with = job.base if stored.measurement.base else None
        base = mainline.find(session, repo.id, paired_with) if paired_with else None
        entry = Entry(
            job.commit,
            place.position,
            place.committed_at,
            run.results,
            run.environment,
            job.id,
            span=place.position - base.position if base else 0,
            pairs={row.name: row for row in comparison.rows} if base else {},
        )
        add(session, job, entry)


def add(session: Session, job: Job, entry: Entry) -> None:
    track = history.hold_track(session, job.repository_id, job.label, entry.environment.device)
    history.add(session, track, [entry])
    tasks.request(session, "examine", track.id, job.repository_id, EXAMINE_DELAY)
