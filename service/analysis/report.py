"""What is known of one build. Every output renders this, and takes its verdict from here."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Literal, TypeVar

from service.analysis.comparison import Comparison, Verdict
from service.analysis.coverage.summary import Summary
from service.analysis.environment import Difference
from service.analysis.tests import Findings
from service.words import plural, short

Conclusion = Literal["pending", "success", "neutral", "failure", "error"]
SkipCause = Literal["event", "paths", "marker", "draft"]
State = Literal[
    "waiting",  # for other jobs, or for approval
    "queued",  # for a runner
    "running",
    "passed",  # for a measurement: it was taken, whatever its verdicts
    "failed",
    "setup_failed",
    "timed_out",
    "cancelled",
    "infrastructure",  # and out of retries
    "blocked",  # a job that it needs did not pass
    "skipped",
]
Word = TypeVar("Word", bound=str)
UNFINISHED: tuple[State, ...] = ("waiting", "queued", "running")
FAILED: tuple[State, ...] = ("failed", "setup_failed", "timed_out")
STATUS_LIMIT = 140  # GitHub's, for a commit status's description


class Standing(StrEnum):
    """What a job means for its build, the gravest first."""

    FAILED = "failed"
    ERROR = "gave no result"
    PENDING = "pending"
    BLOCKED = "blocked"
    OWED = "required but skipped"
    UNINSTALLABLE = "would not install"
    SOFT = "soft-failed"
    ACCEPTED = "accepted"
    UNPROVEN = "gave no verdict"
    HELD = "not run"
    PASSED = "passed"
    IRRELEVANT = "skipped"


CONCLUSIONS: dict[Standing, Conclusion] = {
    Standing.FAILED: "failure",
    Standing.ERROR: "error",
    Standing.BLOCKED: "error",
    Standing.OWED: "error",
    Standing.PASSED: "success",
}


@dataclass(frozen=True)
class JobReport:
    label: str
    state: State
    reason: str = ""  # why it waits, failed or was skipped
    skip_cause: SkipCause | None = None
    soft: bool = False  # PlannedJob.is_soft; for a job that ended "passed", soft_fail is True
    measures: bool = False  # a benchmarks or results job, which owes a comparison
    uploaded: bool = False  # another CI runs it
    downstream: str = ""  # the repository and ref that it tested
    required: bool = False
    restored: bool = False
    accepted_by: str | None = None
    note: str = ""
    fails_on_base: bool | None = None  # None: not known
    seconds: float | None = None
    url: str | None = None
    comparison: Comparison | None = None
    base: str | None = None  # of the comparison, which may be older than the build's
    tests: Findings | None = None
    unreadable: list[str] = field(default_factory=list)  # why a report that it owes is missing
    differences: list[Difference] = field(default_factory=list)  # from the base's environment


@dataclass(frozen=True)
class Report:
    head: str
    base: str | None = None
    jobs: list[JobReport] = field(default_factory=list)
    target: str = ""  # the branch that the change is for
    behind: int = 0  # commits of the target that the base lacks
    url: str | None = None  # the build's page; None where readers cannot reach the server
    coverage: Summary | None = None
    takes_commands: bool = True  # whether a pull request's comments can act on it
    awaiting_approval: bool = False
    error: str | None = None  # why no job could be planned, such as a bad lockstep.toml
    superseded_by: str | None = None  # the newer commit
    notes: list[str] = field(default_factory=list)  # plain sentences

    def standing(self, job: JobReport) -> Standing:
        return Standing.ACCEPTED if job.accepted_by and _answerable(job) else _standing(job)

    @cached_property
    def standings(self) -> dict[Standing, int]:
        counted = Counter(map(self.standing, self.jobs))
        return {standing: counted[standing] for standing in Standing if counted[standing]}

    def side_names(self, job: JobReport) -> tuple[str, str]:
        """What the job's table calls the head and the base."""
        return short(self.head), short(job.base or self.base)

    @property
    def to_accept(self) -> list[JobReport]:
        """The jobs that keep it from merging, and for which accepting is an answer."""
        return [job for job in self.jobs if _answerable(job) and not job.accepted_by]

    @property
    def conclusion(self) -> Conclusion:
        # GitHub lets a neutral check merge, so a build that was cut short is an error.
        if self.error or self.superseded_by:
            return "error"
        if self.awaiting_approval or Standing.PENDING in self.standings:
            return "pending"
        if self.coverage and self.coverage.failed:
            return "failure"
        of_jobs = CONCLUSIONS.get(next(iter(self.standings), Standing.IRRELEVANT), "neutral")
        undecided = self.coverage and self.coverage.undecided
        return "neutral" if undecided and of_jobs == "success" else of_jobs

    @property
    def summary(self) -> str:
        """One line of plain text that fits a commit status. It holds no text from a job."""
        if self.superseded_by:
            return f"Superseded by {short(self.superseded_by)}"
        if self.error:
            return "The build could not start"
        if self.awaiting_approval:
            return f"Waiting for a maintainer to approve {short(self.head)}"
        if set(self.standings) <= {Standing.HELD, Standing.IRRELEVANT}:
            return "No job ran for this commit"
        # The gravest news first. Where the benchmarks say it all, the count of jobs adds nothing.
        grave = self._verdicts[Verdict.BROKEN] or self._verdicts[Verdict.REGRESSED]
        told = grave and len(self.jobs) == 1 and self.conclusion == "failure"
        timings, jobs = self._benchmark_counts(), "" if told else self._job_counts()
        ordered = [timings, *self._alarms(), jobs] if grave else [*self._alarms(), jobs, timings]
        parts = list(filter(None, ordered))
        while len("; ".join(parts)) > STATUS_LIMIT and len(parts) > 1:
            parts.pop()
        line = "; ".join(parts)[:STATUS_LIMIT]
        return line[0].upper() + line[1:]

    @cached_property
    def _verdicts(self) -> Counter[Verdict]:
        """Timings of the machine alone say nothing of the change, but a crash does."""
        return Counter(
            row.verdict
            for job in self.jobs
            if job.comparison
            for row in job.comparison.rows
            if job.comparison.measures_project or row.verdict is Verdict.BROKEN
        )

    def _alarms(self) -> list[str]:
        alarms = []
        failing = [job.tests for job in self.jobs if job.tests and not job.soft]
        if names := {case.name for tests in failing for case in tests.newly_failing}:
            compared = all(tests.compared for tests in failing if tests.newly_failing)
            alarms.append(f"{plural(len(names), 'test')} {'newly ' * compared}failing")
        if self.coverage and self.coverage.failed:
            alarms.append("coverage target missed")
        elif self.coverage and self.coverage.undecided and self.conclusion != "pending":
            alarms.append("coverage target undecided")
        return alarms

    def _job_counts(self) -> str:
        counted = {key: n for key, n in self.standings.items() if key is not Standing.IRRELEVANT}
        return _tally(counted, "job")

    def _benchmark_counts(self) -> str:
        counted = {verdict: self._verdicts[verdict] for verdict in Verdict}
        words = _tally({word: n for word, n in counted.items() if n}, "benchmark")
        compared = [job.comparison for job in self.jobs if job.comparison]
        if not words and not all(each.measures_project for each in compared):
            words = "the benchmarks timed the machine, not this repository"
        on_cpu = compared and all(each.environment.backend == "cpu" for each in compared)
        return f"{words} (CPU back end)" if words and on_cpu else words


def acceptable(job: JobReport) -> bool:
    """Whether `/lockstep accept` answers its failure: a slowdown, or a job dropped or skipped."""
    if job.restored or _owed(job):
        return True
    if job.state != "passed" or not job.comparison:
        return False
    return Verdict.BROKEN not in job.comparison.counts


def _standing(job: JobReport) -> Standing:
    if job.state in UNFINISHED:
        return Standing.PENDING
    if _owed(job):
        return Standing.OWED
    if job.state == "skipped":
        return Standing.IRRELEVANT if job.skip_cause in ("event", "paths") else Standing.HELD
    if job.state == "blocked":
        return Standing.BLOCKED
    if job.state == "setup_failed" and job.downstream:
        return Standing.UNINSTALLABLE
    if job.state not in ("passed", *FAILED):
        return Standing.SOFT if job.soft and job.state == "infrastructure" else Standing.ERROR
    regressed = job.comparison and job.comparison.failed
    if job.state in FAILED or regressed or (job.tests and job.tests.newly_failing):
        return Standing.SOFT if job.soft else Standing.FAILED
    if job.unreadable or (job.measures and not job.comparison):
        return Standing.SOFT if job.soft else Standing.ERROR
    if job.tests and job.tests.failed:
        return Standing.SOFT
    if job.tests and not job.tests.passed:  # as when every test skips for want of a GPU
        return Standing.UNPROVEN
    if job.comparison and not _settled(job.comparison):
        return Standing.UNPROVEN
    return Standing.PASSED


def _answerable(job: JobReport) -> bool:
    """A removed job is so even while it is queued: its runner may be gone for good."""
    blocking = (Standing.PENDING, *CONCLUSIONS.keys() - {Standing.PASSED})
    return acceptable(job) and _standing(job) in blocking


def _owed(job: JobReport) -> bool:
    return job.required and job.skip_cause == "marker"


def _settled(comparison: Comparison) -> bool:
    """Whether it shows that the project got no slower."""
    if not comparison.measures_project:
        return False
    if any(row.moved and row.verdict is Verdict.INCONCLUSIVE for row in comparison.rows):
        return False
    return not comparison.counts.keys().isdisjoint((Verdict.UNCHANGED, Verdict.IMPROVED))


def _tally(counted: Mapping[Word, int], noun: str) -> str:
    """Such as "2 jobs failed, 1 passed"."""
    return ", ".join(
        f"{f'{number:,}' if position else plural(number, noun)} {word}"
        for position, (word, number) in enumerate(counted.items())
    )
