"""What a paired run saw: one value per process, before any verdict."""

import math
from dataclasses import dataclass, field
from typing import Literal

from service.analysis.environment import Environment

DEFAULT_THRESHOLD = 0.02
MAX_BENCHMARKS = 20_000
# For pydantic, which checks a measurement that comes from a file or a runner.
FAIL_FAST = {"fail_fast": True}  # or it builds an error for each of a million bad items
COUNT = {"ge": 0, "lt": 2**63}
FINITE = {"ge": 0, "allow_inf_nan": False}

Outcome = Literal["measured", "added", "removed", "broken", "skipped"]


@dataclass(frozen=True)
class Generation:
    """Processes that ran at the same time, and so under the same drift: one value each."""

    stage: int = field(metadata=COUNT)
    base: list[float] = field(metadata=FAIL_FAST)
    head: list[float] = field(metadata=FAIL_FAST)
    # Where the worker can tell: each of those values without its interruptions and stalls.
    base_steady: list[float] = field(default_factory=list, metadata=FAIL_FAST)
    head_steady: list[float] = field(default_factory=list, metadata=FAIL_FAST)

    def __post_init__(self) -> None:
        if not all(0 <= value < math.inf for value in self.base + self.head):
            raise ValueError("a measured value must be finite and not negative")
        steady = self.base_steady + self.head_steady
        sizes = len(self.base_steady), len(self.head_steady)
        if steady and sizes != (len(self.base), len(self.head)):
            raise ValueError("there must be a steady value for every process, or for none")
        if not all(0 < value < math.inf for value in steady):
            raise ValueError("a steady value must be finite and above zero")


@dataclass(frozen=True)
class Profile:
    """Where one call's time and memory go. None where it could not be seen."""

    kernel_time: float | None = field(default=None, metadata=FINITE)  # ns
    launches: int | None = field(default=None, metadata=COUNT)
    peak_bytes: int | None = field(default=None, metadata=COUNT)


@dataclass
class Measured:
    """One benchmark on both sides."""

    name: str
    unit: str = "ns"
    higher_is_better: bool = False
    threshold: float = field(default=DEFAULT_THRESHOLD, metadata=FINITE)
    outcome: Outcome = "measured"
    reason: str = ""  # why it is added, broken or skipped
    generations: list[Generation] = field(default_factory=list, metadata=FAIL_FAST)
    definition: str = ""  # digest of the head's code and settings for it, comments left out
    edited: bool = False
    crowded: bool = False  # timed while another program used the card, which hides changes
    old_definition_value: float | None = field(default=None, metadata=FINITE)
    bytes_moved: int | None = field(default=None, metadata=COUNT)
    operations: int | None = field(default=None, metadata=COUNT)
    base_profile: Profile | None = None
    head_profile: Profile | None = None


@dataclass(frozen=True)
class Conditions:
    """The card's state while it was timed."""

    lowest_clock: int | None = field(default=None, metadata=COUNT)  # MHz
    highest_clock: int | None = field(default=None, metadata=COUNT)
    throttle_reasons: list[str] = field(default_factory=list, metadata=FAIL_FAST)
    foreign_processes: int = field(default=0, metadata=COUNT)
    # Bytes read and written a second.
    copy_rate: float | None = field(default=None, metadata=FINITE)


@dataclass
class Measurement:
    benchmarks: list[Measured] = field(metadata=FAIL_FAST)
    head: Environment
    base: Environment | None = None  # None when one tree was timed alone
    conditions: Conditions = field(default_factory=Conditions)
    loads_project: bool = True  # whether any benchmark ran the repository's own code
    seconds: float = field(default=0, metadata=FINITE)
