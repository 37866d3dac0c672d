"""A `results` job: its command runs on each side in turn, and each run gives one value a row."""

import math
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from service.analysis import matching, verdicts
from service.analysis.comparison import Row, Verdict
from service.analysis.environment import Environment
from service.analysis.measurement import Generation, Measured, Measurement
from service.analysis.results import Result, Run
from service.errors import LockstepError
from service.formats import bounds, results
from service.protocol.measure import MeasureRequest, Side
from service.runners.environment import describe
from service.runners.machine import Machine
from service.runners.nvml import find_card
from service.runners.processes import Access, Shell, Stop
from service.runners.progress import Progress

FEWEST_PAIRS, MOST_PAIRS = 2, 6  # in a stage
RUNS_ALONE = 3
NO_DIRECTION = f"{matching.NO_DIRECTION}: set `higher_is_better` in the job"


class CommandFailed(LockstepError):
    pass


def alternate(request: MeasureRequest, progress: Progress) -> Measurement:
    began = time.monotonic()
    machine = Machine(find_card(request.gpu))
    alternation = Alternation(request)
    for stage, done, total in alternation.schedule():
        progress(f"Running the command on each side, stage {stage + 1}", done, total)
        machine.observe_idle()
        alternation.run_pair(stage, head_first=done % 2 == 0)
    return Measurement(
        benchmarks=list(alternation.rows.values()),
        head=alternation.environment(request.head),
        base=alternation.environment(request.base) if request.base else None,
        conditions=machine.conditions(),
        seconds=time.monotonic() - began,
    )


class Alternation:
    def __init__(self, request: MeasureRequest) -> None:
        self.request, self.spec = request, request.spec
        self.base = request.base
        self.why_no_base = ""
        self.rows: dict[str, Measured] = {}
        self.latest: dict[Path, Run] = {}
        self.stop = Stop(self.spec.timeout)

    def schedule(self) -> Iterator[tuple[int, int, int]]:
        """Each pair's stage, and its place among the stage's pairs.

        A stage's size follows from the clock alone, never from the values, and leaves time for
        the stage that confirms. The first pair may have compiled something, so the second sets it.
        """
        deadline = time.monotonic() + (self.spec.budget or self.spec.timeout / 2)
        size = MOST_PAIRS
        for stage in range(verdicts.STAGES):
            done = 0
            while done < size:
                started = time.monotonic()
                yield stage, done, size
                now, done = time.monotonic(), done + 1
                affordable = (deadline - now) / (now - started)
                if affordable < 1 or (self.base is None and done == RUNS_ALONE):
                    return
                if (stage, done) == (0, FEWEST_PAIRS) and self.base:
                    even = 2 * math.floor((done + affordable) / 4)
                    size = min(max(even, FEWEST_PAIRS), MOST_PAIRS)
            suite_size = sum(row.outcome == "measured" for row in self.rows.values())
            if not any(verdicts.wants_more(row, suite_size) for row in self.rows.values()):
                return

    def run_pair(self, stage: int, head_first: bool) -> None:
        if head_first:
            head, base = self._run(self.request.head, "head"), self._run_base()
        else:
            base, head = self._run_base(), self._run(self.request.head, "head")
        for row, _, new in matching.match(base.results, head.results, self.spec.threshold):
            if not self.request.selects(row.name):
                continue
            if row.name not in self.rows:
                self.rows[row.name] = self._first_seen(row, new)
            measured = self.rows[row.name]
            if row.verdict is Verdict.BROKEN:  # once is enough
                measured.outcome, measured.reason = "broken", row.reason
            if row.unit == measured.unit:
                sides = ([] if value is None else [value] for value in (row.previous, row.current))
                measured.generations.append(Generation(stage, *sides))
        if not self.rows:
            raise LockstepError(f"no benchmark's name holds {self.request.keyword!r}")

    def environment(self, side: Side) -> Environment:
        """The file knows the language that ran, which need not be the side's Python."""
        found = describe(side, self.request.backend, self.request.gpu)
        told = self.latest.get(side.root) or self.latest[self.request.head.root]
        return replace(found, interpreter=told.environment.interpreter or found.interpreter)

    def _first_seen(self, row: Row, new: Result | None) -> Measured:
        measured = Measured(row.name, row.unit, row.higher_is_better, row.threshold)
        if new is None:
            return replace(measured, outcome="removed")
        measured.definition, measured.reason = new.definition, row.reason
        if new.outcome != "measured":
            measured.outcome = new.outcome
        elif self.request.base and not matching.undecided(row):
            measured.outcome, measured.reason = "added", row.reason or self.why_no_base
            measured.edited, measured.old_definition_value = row.edited, row.old_definition_value
        elif self.request.base and new.higher_is_better is None:
            measured.outcome, measured.reason = "skipped", NO_DIRECTION
        return measured

    def _run_base(self) -> Run:
        """A base that never ran the command makes every row new. One that stops is a fault."""
        try:
            return self._run(self.base, "base") if self.base else Run([])
        except CommandFailed as error:
            if self.rows:
                raise
            self.base, self.why_no_base = None, str(error).partition("\n")[0]
            return Run([])

    def _run(self, side: Side, name: str) -> Run:
        pattern = self.spec.results
        assert self.spec.run and pattern
        before = _written(side.root, pattern)
        shell = Shell(lambda output: None, stop=self.stop)
        finished = shell.script(self.spec.run, side.root, _variables(side), Access())
        if finished.status:
            raise CommandFailed(
                f"the command exited with status {finished.status} on the {name}\n{finished.tail}"
            )
        fresh = [
            path for path, at in _written(side.root, pattern).items() if before.get(path) != at
        ]
        if len(fresh) != 1:
            raise CommandFailed(
                f"`results` must match one file that the command wrote, but {pattern!r} matches "
                f"{len(fresh)} on the {name}\n{finished.tail}"
            )
        try:
            run = results.read(
                bounds.read_file(fresh[0], results.MAX_BYTES),
                f"the {name}'s {fresh[0].relative_to(side.root)}",
                unit=self.spec.unit,
                higher_is_better=self.spec.higher_is_better,
            )
        except LockstepError as error:
            raise CommandFailed(str(error)) from None
        if not self.latest:
            sys.stderr.write("".join(f"{note}\n" for note in run.notes))
        self.latest[side.root] = run
        return run


def _written(root: Path, pattern: str) -> dict[Path, int]:
    """When each file last changed, so that one left by an earlier run is never read again."""
    return {path: path.stat().st_ctime_ns for path in root.glob(pattern) if path.is_file()}


def _variables(side: Side) -> dict[str, str]:
    """With no set-up, an editable install would have both sides import the user's own copy."""
    if side.installed:
        return side.env
    folders = [str(path) for path in (side.root / "src", side.root) if path.is_dir()]
    search = filter(None, [*folders, side.env.get("PYTHONPATH")])
    return side.env | {"PYTHONPATH": os.pathsep.join(search)}
