"""A file's coverage as sets of lines. A set is one integer, whose bit N stands for line N.

Merging is then `|` and counting is `bit_count`, and a line of source takes two bits.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from service.errors import LockstepError

MAX_LINE = 2_000_000
MAX_SOURCE_LINES = 200_000_000  # over a report's files, up to the last line of each that it names
MAX_PATH = 4096
MAX_FILES = 200_000
RUN = re.compile("1+")


def line_set(numbers: Collection[int], last: int | None = None) -> int:
    """`last` is a line that none is past, where the caller knows one."""
    digits = bytearray(b"0") * ((last or max(numbers, default=0)) + 1)
    for number in numbers:
        digits[number] = 49  # "1"
    return int(digits[::-1], 2) & ~1  # some compilers put generated code on line 0


def spelled(lines: int) -> str:
    """Character N is "1" where the set has line N."""
    return f"{lines:b}"[::-1]


def spans(lines: int) -> list[tuple[int, int]]:
    """The first and last line of each unbroken run."""
    return [(run.start(), run.end() - 1) for run in RUN.finditer(spelled(lines))]


class Branches(NamedTuple):
    """The ways out of one line."""

    total: int
    taken: int
    # Those not taken, as bits of their position or as the lines that they lead to.
    # None where the report only counts them.
    missed: int | frozenset[str] | None = None

    def merge(self, other: "Branches") -> "Branches":
        if self.total == other.total:
            match self.missed, other.missed:
                case int(ours), int(theirs):
                    bits = ours & theirs
                    return Branches(self.total, self.total - bits.bit_count(), bits)
                case frozenset(ours), frozenset(theirs):
                    return Branches(self.total, self.total - len(ours & theirs), ours & theirs)
        # They cannot be told apart, so claim no more than one report shows.
        return max(self, other, key=lambda each: (each.taken, each.total))


@dataclass(frozen=True, slots=True)
class FileCoverage:
    lines: int = 0  # coverable
    hits: int = 0
    branches: Mapping[int, Branches] = field(default_factory=dict)

    @property
    def misses(self) -> int:
        return self.lines & ~self.hits

    def merge(self, other: "FileCoverage") -> "FileCoverage":
        branches = dict(self.branches)
        for line, theirs in other.branches.items():
            branches[line] = branches[line].merge(theirs) if line in branches else theirs
        return FileCoverage(self.lines | other.lines, self.hits | other.hits, branches)

    def only(self, kept: int) -> "FileCoverage":
        lines = self.lines & kept
        has = spelled(lines)
        branches = {n: each for n, each in self.branches.items() if has[n : n + 1] == "1"}
        return FileCoverage(lines, self.hits & kept, branches)


Coverage = Mapping[str, FileCoverage]  # by path


def merge(files: Iterable[tuple[str, FileCoverage]]) -> dict[str, FileCoverage]:
    """A line is coverable, or hit, if any record of its file says so."""
    merged: dict[str, FileCoverage] = {}
    for path, file in files:
        merged[path] = merged[path].merge(file) if path in merged else file
    return merged


def percent(hits: int, lines: int) -> int | None:
    """In hundredths of a percent, rounded down: 100.00% means every line."""
    return hits * 10_000 // lines if lines else None


@dataclass(frozen=True)
class Totals:
    files: int = 0
    lines: int = 0
    hits: int = 0
    branches: int = 0
    branch_hits: int = 0

    @classmethod
    def of(cls, files: Collection[FileCoverage]) -> "Totals":
        return cls(
            len(files),
            sum(file.lines.bit_count() for file in files),
            sum(file.hits.bit_count() for file in files),
            sum(each.total for file in files for each in file.branches.values()),
            sum(each.taken for file in files for each in file.branches.values()),
        )

    @property
    def misses(self) -> int:
        return self.lines - self.hits

    @property
    def percent(self) -> int | None:
        return percent(self.hits, self.lines)


@dataclass
class Reading:
    """One report, with its files named as it names them."""

    files: dict[str, FileCoverage] = field(default_factory=dict)
    roots: list[str] = field(default_factory=list)  # folders that relative names may start at
    source_lines: int = 0

    def add(
        self, name: str, hit: list[int], missed: list[int], branches: Mapping[int, Branches]
    ) -> None:
        name = name.strip().replace("\\", "/")
        if not 0 < len(name) <= MAX_PATH:
            raise LockstepError(f"a file's name is empty, or longer than {MAX_PATH:,} characters")
        last = max(max(each, default=0) for each in (hit, missed, branches))
        if last > MAX_LINE:
            raise LockstepError(f"{name!r} has a line {last:,}, and the limit is {MAX_LINE:,}")
        known = self.files.get(name)
        self.source_lines += max(last, known.lines.bit_length() if known else 0)
        if self.source_lines > MAX_SOURCE_LINES:
            raise LockstepError(f"it spans more than the limit of {MAX_SOURCE_LINES:,} lines")
        hits = line_set(hit, last)
        file = FileCoverage(hits | line_set(missed, last), hits, branches)
        self.files[name] = known.merge(file) if known else file
        check_file_count(len(self.files))


def check_file_count(count: int) -> None:
    if count > MAX_FILES:
        raise LockstepError(f"it names more than the limit of {MAX_FILES:,} files")
