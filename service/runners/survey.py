"""The first pass: which benchmarks there are, whether each is right, and what each needs."""

import filecmp
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from service.analysis.measurement import MAX_BENCHMARKS, Measured, Outcome
from service.errors import LockstepError
from service.protocol.job import BUILTIN
from service.protocol.measure import MeasureRequest
from service.runners.crew import CannotStart, Crew, show_output
from service.runners.machine import Machine
from service.runners.progress import Progress
from service.runners.workers import START_TIMEOUT, Reply, Role, Worker

MAX_NAME = 300
MAX_REASON = 500
OTHER_TOOLS = ": mark one with `@benchmark`, or give another tool's to a `results` job"


class Listed(BaseModel):
    name: str = Field(min_length=1, max_length=MAX_NAME)
    definition: str = ""
    threshold: float | None = Field(default=None, gt=0)
    timeout: float = Field(default=120, gt=0)
    stands_in: bool = False  # it is the base's own version, since the head's file fails there


class Listing(BaseModel):
    benchmarks: list[Listed] = Field(default=[], max_length=MAX_BENCHMARKS)
    errors: dict[str, str] = {}


@dataclass(eq=False)
class Entry:
    """One benchmark on its way through a measurement."""

    measured: Measured
    timeout: float
    roles: list[Role]  # those that can still run it
    replies: dict[str, Reply] = field(default_factory=dict)  # the scouts', by role
    room: int = 0  # pairs of workers that fit at once; 0 if the sides must take turns to live

    @property
    def call_seconds(self) -> float:
        return float(max(self.replies[role.name]["time"] for role in self.roles)) / 1e9

    @property
    def threaded(self) -> bool:
        return any(reply.get("threaded") for reply in self.replies.values())

    def fail(self, role: Role, reply: Reply) -> None:
        outcome: Outcome = "skipped" if "skipped" in reply else "broken"
        reason = str(reply[outcome])[:MAX_REASON]
        if role.name == "head" or reply.get("wrong_side"):
            self.measured.outcome, self.measured.reason, self.roles = outcome, reason, []
        elif role in self.roles:
            self.measured.outcome, self.measured.reason = "added", f"on the base: {reason}"
            self.roles.remove(role)


def roles_of(request: MeasureRequest) -> list[Role]:
    """The head first. Its benchmark files run against both sides' code."""
    sides = {"head": request.head, "base": request.base}
    return [Role(name, side, request.head.root) for name, side in sides.items() if side]


def old_role(request: MeasureRequest) -> Role:
    """The base, under its own benchmark files."""
    assert request.base
    return Role("base", request.base, request.base.root)


def list_benchmarks(request: MeasureRequest) -> Listing:
    """Opens no device."""
    with Crew(request, Machine(None)) as crew:
        crew.replace(roles_of(request)[:1])
        return _listing(crew, crew.workers[0])


class Survey:
    def __init__(self, crew: Crew, progress: Progress) -> None:
        self.crew, self.progress = crew, progress
        self.request, self.machine = crew.request, crew.machine
        self.roles = roles_of(crew.request)
        self.entries: list[Entry] = []
        self.never_ran: list[Measured] = []  # removed benchmarks, and files that do not load

    def run(self) -> None:
        self._list()
        runnable = [entry for entry in self.entries if entry.roles]
        together = not self.machine.exclusive
        if together:
            self._scout(self.roles, runnable, alone=False)
        crowded = [each for each in runnable if not together or _ran_out_of_memory(each)]
        for role in self.roles if crowded else []:
            self._scout([role], crowded, alone=True)
        for entry in runnable:
            _conclude(entry)

    @property
    def loads_project(self) -> bool:
        """Another language's worker need not say, and is then taken to."""
        replies = [each for entry in self.entries for each in entry.replies.values()]
        return any(each.get("loads_project", True) for each in replies if "time" in each)

    def _list(self) -> None:
        request = self.request
        self.progress("Finding the benchmarks", 0, 1)
        changed_files = [old_role(request)] if request.base and _files_differ(request) else []
        roles = self.roles + changed_files
        listings: list[Listing] = []
        # A project may open the device as it is imported.
        for lineup in [[role] for role in roles] if self.machine.exclusive else [roles]:
            self.crew.replace(lineup, scouts=True)
            for worker in self.crew.workers:
                listings.append((_base_listing if listings else _listing)(self.crew, worker))
        head, *on_base = listings
        if not head.benchmarks and not head.errors:
            where = ", ".join(request.spec.benchmarks) or "the worker"
            matching = f" whose name holds {request.keyword!r}" if request.keyword else ""
            fix = "" if matching or request.spec.worker else OTHER_TOOLS
            raise LockstepError(f"found no benchmark{matching} in {where}{fix}")

        runs_on_base = {each.name: each for each in on_base[0].benchmarks} if on_base else {}
        old = {each.name: each for each in on_base[-1].benchmarks} if on_base else {}
        for listed in head.benchmarks:
            before = old.pop(listed.name, listed)
            measured = Measured(
                listed.name,
                threshold=before.threshold or request.spec.threshold,
                definition=listed.definition,
                edited=before.definition != listed.definition,
            )
            entry = Entry(measured, listed.timeout, list(self.roles))
            same = runs_on_base.get(listed.name)
            if on_base and (
                same is None or (same.stands_in and same.definition != listed.definition)
            ):
                cause = next(iter(on_base[0].errors.values()), "it is not listed there")
                entry.fail(self.roles[1], {"broken": cause})
            self.entries.append(entry)
        self.never_ran = [
            Measured(name, outcome="broken", reason=error[:MAX_REASON])
            for name, error in head.errors.items()
        ] + [Measured(name, outcome="removed") for name in old if name not in head.errors]

    def _scout(self, roles: Sequence[Role], entries: Sequence[Entry], alone: bool) -> None:
        """Compile, check and size each benchmark, in workers whose times count for nothing."""
        crew = self.crew
        roles = [role for role in roles if any(role in entry.roles for entry in entries)]
        if not roles:
            return
        if [worker.role for worker in crew.workers] != roles:
            crew.replace(roles, scouts=True)
        crew.start(crew.workers)
        for done, entry in enumerate(entries):
            self.progress("Checking results", done, len(entries))
            workers = [worker for worker in crew.workers if worker.role in entry.roles]
            name = entry.measured.name
            replies = crew.ask(workers, "prepare", entry.timeout, name=name, check=True)
            entry.room = 0 if alone else self.machine.room_for(crew.workers)
            for worker, reply in zip(workers, replies, strict=True):
                entry.replies[worker.role.name] = reply
                show_output(worker)
            crew.release(workers, entry.timeout)
        if self.machine.copy_rate is None:
            reply = crew.workers[0].ask("copy_rate", START_TIMEOUT)
            self.machine.copy_rate = reply.get("copy_rate")


def _listing(crew: Crew, worker: Worker) -> Listing:
    crew.greet(worker)
    reply = worker.ask("list", START_TIMEOUT)
    if worker.role.name == "head":
        show_output(worker)
    if "broken" in reply:
        raise CannotStart(worker.role, reply)
    try:
        listing = Listing.model_validate(reply)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise LockstepError(f"the list of benchmarks: {place}: {first['msg']}") from None
    listing.benchmarks = [each for each in listing.benchmarks if crew.request.selects(each.name)]
    return listing


def _base_listing(crew: Crew, worker: Worker) -> Listing:
    """The commit that adds the benchmarks, or mends them, has a base that cannot list them."""
    try:
        return _listing(crew, worker)
    except CannotStart as error:
        return Listing(errors={"worker": error.reply["broken"]})


def _files_differ(request: MeasureRequest) -> bool:
    assert request.base
    if request.spec.worker:
        return True  # there is no telling which files it reads
    for path in set(request.spec.benchmarks) - {BUILTIN}:
        base, head = (set(_sources(side.root, path)) for side in (request.base, request.head))
        alike, _, _ = filecmp.cmpfiles(request.base.root, request.head.root, head, shallow=False)
        if base != head or len(alike) < len(head):
            return True
    return False


def _sources(root: Path, path: str) -> Iterator[Path]:
    place = root / path
    return (file.relative_to(root) for file in (place, *place.rglob("*.py")) if file.is_file())


def _ran_out_of_memory(entry: Entry) -> bool:
    return any(reply.get("out_of_memory") for reply in entry.replies.values())


def _conclude(entry: Entry) -> None:
    head = entry.replies["head"]
    entry.measured.bytes_moved = head.get("bytes_moved")
    entry.measured.operations = head.get("operations")
    if len(entry.replies) > 1 and all(each.get("out_of_memory") for each in entry.replies.values()):
        entry.replies["head"] = {"skipped": "it needs more memory than this machine has free"}
    for role in list(entry.roles):
        reply = entry.replies[role.name]
        if "time" not in reply:
            entry.fail(role, {"broken": "its worker's reply has no 'time'"} | reply)
