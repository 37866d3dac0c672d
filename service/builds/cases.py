"""A job's test results: read once when it ends, and compared when they are shown."""

import functools
from collections.abc import Iterator

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.analysis.tests import Case, Findings, classify, counts, flaky_names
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
    reports, unreadable = [], []
    with context.database.read() as session:
        sent = files.listed(session, attempt.id, "junit")
        log = b"" if job.spec.junit else files.read_log(session, attempt.id, 0, attempt.log_size)
    if sum(file.size for file in sent) > formats.MAX_BYTES:
        unreadable.append(f"its test reports are over {formats.MAX_BYTES // 2**20} MiB in all")
        sent = []
    elif job.spec.junit and not sent:
        unreadable.append(f"no test report matches {', '.join(job.spec.junit)}")
    for file in sent:
        try:
            reports.append(formats.read(b"".join(files.chunks(context.database, file)), file.path))
        except LockstepError as error:
            unreadable.append(str(error))
    if printed := formats.from_log(log):
        reports.append(printed)
    if reports or unreadable:
        cases = formats.combine(reports)
        flaky = sum(case.flaky for case in cases)
        yield StoredCases(
            job_id=job.id, **counts(cases), flaky=flaky, unreadable=unreadable, cases=cases
        )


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
