"""Each job's test results, whole, with the counts that most readers need alone."""

from sqlalchemy.orm import Mapped, mapped_column

from service.analysis.tests import Case, counts
from service.store.columns import Packed, Table, owner


class StoredCases(Table):
    __tablename__ = "cases"

    job_id: Mapped[int] = owner("jobs", primary_key=True)
    passed: Mapped[int]
    failed: Mapped[int]
    skipped: Mapped[int]
    flaky: Mapped[int]
    unreadable: Mapped[list[str]] = mapped_column(Packed(list[str]))  # what could not be read
    cases: Mapped[list[Case]] = mapped_column(Packed(list[Case]), deferred=True)

    @classmethod
    def of(cls, cases: list[Case], unreadable: list[str]) -> "StoredCases":
        flaky = sum(case.flaky for case in cases)
        return cls(**counts(cases), flaky=flaky, unreadable=unreadable, cases=cases)

    @property
    def ran(self) -> int:
        return self.passed + self.failed + self.skipped
