"""One job, as the pipeline plans it, the database keeps it and a runner receives it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from service.analysis.measurement import DEFAULT_THRESHOLD

BUILTIN = "builtin"
DEFAULT_TIMEOUT = 3600.0


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Downstream(Message):
    """Another repository, to be tested against the commit."""

    repository: str  # OWNER/REPO, or a git URL
    ref: str


class JobSpec(Message):
    name: str  # its key in lockstep.toml
    cell: dict[str, str] = {}  # its matrix values
    kind: Literal["command", "benchmarks", "results"] = "command"

    tags: list[str] = []
    gpus: int | None = None  # None: one where the runner has any
    timeout: float = DEFAULT_TIMEOUT  # seconds
    setup: str | None = None
    run: str | None = None
    env: dict[str, str] = {}  # holds the cell too, as MATRIX_AXIS
    secrets: list[str] = []
    downstream: Downstream | None = None

    # Globs, relative to the checkout.
    artifacts: list[str] = []
    junit: list[str] = []
    coverage: list[str] = []

    benchmarks: list[str] = []  # folders or files of the repository, or BUILTIN
    base_benchmarks: list[str] = []  # those that only the base lists; they run while they exist
    keyword: str = ""  # only benchmarks whose name holds it; a bisection sets it
    backend: Literal["cuda", "cpu"] | None = None  # None: what the runner has
    worker: str | None = None  # a command that speaks the worker protocol
    results: str | None = None  # the file that `run` writes
    unit: str | None = None  # for a result file that does not settle these itself
    higher_is_better: bool | None = None
    threshold: float = DEFAULT_THRESHOLD
    budget: float | None = None  # seconds for a results job to alternate in

    @property
    def label(self) -> str:
        """Unique within a build."""
        values = ", ".join(f"{key}={value}" for key, value in self.cell.items())
        return f"{self.name} ({values})" if values else self.name

    def answers_to(self, name: str) -> bool:
        """People name a job, or one cell of it, in any letter case."""
        return name.casefold() in (self.name.casefold(), self.label.casefold())
