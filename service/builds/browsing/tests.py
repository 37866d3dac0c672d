"""One job's tests over its recent runs: the flaky, the slowest, and each one's history."""

import functools
import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from service.analysis.tests import Case
from service.builds import cases
from service.store.builds import Build, Job, Role
from service.store.cases import StoredCases
from service.store.database import Database

MOST_RUNS, FEWEST_RUNS = 40, 5
MOST_CASES = 200_000  # over all runs: a huge suite is followed over fewer
MOST_ROWS = 30
JOBS_SEARCHED = 1000  # the newest, for their labels
OUTCOMES = ("passed", "failed", "skipped", "flaky")


class Result(NamedTuple):
    outcome: str  # "flaky" where its retries in the run disagreed; empty where it did not run
    seconds: float | None


@dataclass(frozen=True)
class Digest:
    """A run's cases at 13 bytes each, so that many runs of a large suite can stay in memory."""

    hashes: NDArray[np.int64]  # of the names, sorted
    outcomes: NDArray[np.int8]
    seconds: NDArray[np.float32]
    troubled: dict[str, str]  # the messages of those that failed or were retried
    slowest: list[str]

    def results(self, names: list[str]) -> list[Result]:
        hashes = np.array([hash(name) for name in names], np.int64)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        columns = self.hashes[places] == hashes, self.outcomes[places], self.seconds[places]
        return [
            Result(OUTCOMES[outcome], seconds if seconds == seconds else None)
            if found
            else Result("", None)
            for found, outcome, seconds in zip(*(each.tolist() for each in columns), strict=True)
        ]


class Run(NamedTuple):
    job: Job
    build: Build
    counts: StoredCases
    digest: Digest


@dataclass(frozen=True)
class Past:
    name: str
    results: list[Result]  # one a run, oldest first

    @property
    def seconds(self) -> list[float]:
        return [np.nan if each.seconds is None else each.seconds for each in self.results]

    @property
    def counts(self) -> Counter[str]:
        return Counter(each.outcome for each in self.results)


def labels(session: Session, repository_id: int) -> list[str]:
    found = select(Job.label).join(StoredCases).where(*_usable(repository_id))
    return sorted(set(session.scalars(found.order_by(Job.id.desc()).limit(JOBS_SEARCHED))))


def runs(database: Database, repository_id: int, label: str, only_main: bool) -> list[Run]:
    """Oldest first."""
    found = select(Job, Build, StoredCases).select_from(Job).join(Build).join(StoredCases)
    found = found.where(*_usable(repository_id), Job.label == label)
    found = found.where(Build.on_main) if only_main else found
    with database.read() as session:
        rows = session.execute(found.order_by(Job.id.desc()).limit(MOST_RUNS)).all()
    kept = rows[: max(FEWEST_RUNS, MOST_CASES // rows[0][2].ran)] if rows else []
    return [Run(*row, _digest(database, row[0].id)) for row in reversed(kept)]


def pasts(runs: list[Run], names: list[str]) -> list[Past]:
    by_run = [run.digest.results(names) for run in runs]
    return [Past(name, [results[i] for results in by_run]) for i, name in enumerate(names)]


def flaky(runs: list[Run]) -> list[tuple[Past, int]]:
    """Tests that passed and failed on one commit in one environment, and on how many commits."""
    alike: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in runs:
        alike[run.job.commit, repr((run.job.environment, run.job.downstream))].append(run)
    commits: Counter[str] = Counter()
    for group in alike.values():
        if len(group) > 1 or group[0].counts.flaky:
            names = list({name: None for run in group for name in run.digest.troubled})
            commits.update(
                past.name
                for past in pasts(group, names)
                if past.counts["flaky"] or past.counts["passed"]
            )
    worst = dict(commits.most_common(MOST_ROWS))
    return list(zip(pasts(runs, list(worst)), worst.values(), strict=True))


def failing(runs: list[Run]) -> list[Past]:
    """In the newest run."""
    names = list(runs[-1].digest.troubled)
    newest = zip(names, runs[-1].digest.results(names), strict=True)
    return pasts(runs, [name for name, result in newest if result.outcome == "failed"][:MOST_ROWS])


def matching(database: Database, job_id: int, search: str) -> list[Case]:
    """The failed first, then the flaky, then the slowest."""
    found = _cases(database, job_id)
    for word in search.casefold().split():
        found = [case for case in found if word in case.name.casefold()]
    return found


def _usable(repository_id: int) -> list[ColumnElement[bool]]:
    """An untrusted job's results serve its own build alone."""
    ran = StoredCases.passed + StoredCases.failed + StoredCases.skipped > 0
    return [Job.repository_id == repository_id, Job.role == Role.HEAD, Job.trusted.is_(True), ran]


@functools.lru_cache(maxsize=4)
def _cases(database: Database, job_id: int) -> list[Case]:
    return sorted(
        cases.stored(database, job_id),
        key=lambda case: (case.outcome != "failed", not case.flaky, -(case.seconds or 0)),
    )


@functools.lru_cache(maxsize=8 * MOST_RUNS)
def _digest(database: Database, job_id: int) -> Digest:
    found = cases.stored(database, job_id)
    hashes = np.array([hash(case.name) for case in found], np.int64)
    order = hashes.argsort()
    outcomes = [OUTCOMES.index("flaky" if case.flaky else case.outcome) for case in found]
    timed = (case for case in found if case.seconds)
    return Digest(
        hashes[order],
        np.array(outcomes, np.int8)[order],
        np.array([case.seconds for case in found], np.float32)[order],
        {case.name: case.message for case in found if case.flaky or case.outcome == "failed"},
        [case.name for case in heapq.nlargest(MOST_ROWS, timed, lambda case: case.seconds or 0)],
    )
