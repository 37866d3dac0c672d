"""A job's test results: read once when it ends, and compared when they are shown."""

import functools
from collections.abc import Iterator

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.analysis.tests import Case, Findings, classify, flaky_names
from service.builds import apart
from service.builds.baselines import runs
from service.builds.context import Context
from service.errors import LockstepError
from service.formats import tests as formats
from service.store import files
from service.store.builds import Attempt, Build, Job
from service.store.cases import StoredCases
from service.store.database import Database

MOST_RUNS = 20  # of one commit, searched for flaky tests


def read(context: Context, job: Job, attempt: Attempt) -> Iterator[StoredCases]:
    if job.spec.kind != "command":
        return
    with context.database.read() as session:
        sent = files.listed(session, attempt.id, "junit")
        log = b"" if job.spec.junit else files.read_log(session, attempt.id, 0, attempt.log_size)
    try:
        if job.spec.junit and not sent:
            raise LockstepError(f"no test report matches {', '.join(job.spec.junit)}")
        if sum(file.size for file in sent) > formats.MAX_BYTES:
            raise LockstepError(f"its test reports are over {formats.MAX_BYTES >> 20} MiB in all")
        reports = [(file.path, files.whole(context.database, file)) for file in sent]
        stored = take(reports, log if formats.recognises(log) else b"")
    except LockstepError as error:
        stored = StoredCases.of([], [str(error)])
    if sent or stored.ran or stored.unreadable:
        stored.job_id = job.id
        yield stored


def take(reports: list[tuple[str, bytes]], log: bytes = b"") -> StoredCases:
    """One job's reports, each a name and its bytes, as a row that lacks only its `job_id`."""
    size = len(log) + sum(len(data) for _, data in reports)
    return StoredCases.of(*apart.read("its test reports", size, formats.read_all, reports, log))


def findings(
    database: Database, session: Session, build: Build, job: Job, own: StoredCases
) -> Findings | None:
    if not own.ran:
        return None
    base = session.get(StoredCases, job.baseline_id) if job.baseline_id else None
    base = base if base and base.ran else None
    same_commit = runs(build, job.commit, job.label).add_columns(StoredCases).join(StoredCases)
    alike = [
        cases
        for other, cases in session.execute(same_commit.limit(MOST_RUNS))
        if (other.environment, other.downstream) == (job.environment, job.downstream)
    ]
    if not any(each and (each.failed or each.flaky) for each in (own, base, *alike)):
        return Findings(passed=own.passed, skipped=own.skipped, compared=base is not None)
    others = tuple(each.job_id for each in alike if each is not own)
    return _classified(database, job.id, base.job_id if base else None, others)


def stored(database: Database, job_id: int) -> list[Case]:
    with database.read() as session:
        return session.scalar(select(StoredCases.cases).filter_by(job_id=job_id)) or []


@functools.lru_cache(maxsize=128)
def _classified(
    database: Database, job_id: int, base_id: int | None, others: tuple[int, ...]
) -> Findings:
    """Stored results never change, and a large suite is slow to unpack."""
    head = stored(database, job_id)
    flaky = flaky_names(stored(database, each) if each else head for each in (None, *others))
    return classify(head, stored(database, base_id) if base_id else None, flaky)
