"""What a report says about coverage. Percentages are in hundredths, rounded down."""

from dataclasses import dataclass, field
from typing import Literal

from service.analysis.coverage.lines import Totals

Span = tuple[int, int]  # first and last line


@dataclass(frozen=True)
class PatchedFile:
    """A file's new and rewritten lines."""

    path: str
    lines: int
    hits: int
    missing: list[Span]


@dataclass(frozen=True)
class Unmeasured:
    """Changed code that no report mentions."""

    path: str
    function: str | None  # None: the whole file
    line: int  # its first changed line
    lines: int  # changed lines that count against a patch target


@dataclass(frozen=True)
class Cause:
    """One share of the delta. The shares' lines and hits add up to the project's."""

    name: str
    lines: int
    hits: int


@dataclass(frozen=True)
class Shift:
    """A file's untouched lines whose coverage changed, by the head's numbers."""

    path: str
    gained: list[Span]
    lost: list[Span]
    vanished: list[Span]  # measured on the base alone
    appeared: list[Span]  # measured on the head alone, and missed


@dataclass(frozen=True)
class Target:
    name: Literal["patch", "project"]
    required: int | None  # None: the base's, which is unknown
    actual: int | None
    met: bool | None  # None: reports that could decide it are missing


@dataclass(frozen=True)
class Summary:
    head: Totals | None = None  # None: no report has come
    base: Totals | None = None  # over the same jobs as `head`
    patch: Totals | None = None  # None: there is no diff
    patched: list[PatchedFile] = field(default_factory=list)
    unmeasured: list[Unmeasured] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    shifts: list[Shift] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # reports that could not be read
    notes: list[str] = field(default_factory=list)  # plain sentences
    base_name: str = "base"
    head_name: str = "head"
    partial: bool = False  # a job that is due on the head has not reported

    @property
    def delta(self) -> int | None:
        """The difference between the two figures as they are shown."""
        if self.base is None or self.head is None:
            return None
        before, after = self.base.percent, self.head.percent
        return None if before is None or after is None else after - before

    @property
    def failed(self) -> bool:
        """Coverage blocks only where a target is set."""
        return any(target.met is False or self.errors for target in self.targets)

    @property
    def undecided(self) -> bool:
        return any(target.met is None for target in self.targets)
