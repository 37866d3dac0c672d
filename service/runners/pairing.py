"""The paired method: generations of fresh workers, timed in shuffled slices, stage by stage."""

import math
import random
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from service.analysis.measurement import Generation, Profile
from service.analysis.verdicts import judge, wants_more
from service.runners.crew import CannotStart, Crew, Failed, Slicing, show_output
from service.runners.progress import Progress
from service.runners.survey import Entry, old_role, roles_of
from service.runners.workers import Role, Worker
from service.words import plural


@dataclass(frozen=True)
class Method:
    pairs: tuple[int, ...] = (16, 8, 8, 8)  # fresh processes a side, at each stage
    live_pairs: int = 8
    rounds: tuple[int, int] = (3, 10)  # the fewest, and the most that a restless machine gets
    settled: float = 0.18  # of the threshold; past it, new processes pay better than more rounds
    generations: int = 4  # at most, for each stage of a row that fills the memory
    slice_seconds: float = 0.0006
    row_seconds: float = 3  # for each stage: a slow row gets fewer rounds, then fewer processes
    fewest_pairs: int = 3
    slow_call_seconds: float = 0.02  # past it, a switch of process costs nothing to speak of


METHODS = {
    "cuda": Method(),
    "cpu": Method((6, 6, 6, 6), live_pairs=6, rounds=(6, 16), slice_seconds=0.001),
}


class Pairing:
    def __init__(self, crew: Crew, progress: Progress, method: Method) -> None:
        self.crew, self.progress, self.method = crew, progress, method
        self.roles = roles_of(crew.request)

    def run(self, entries: Sequence[Entry]) -> None:
        pending = [entry for entry in entries if entry.roles]
        if edited := [entry for entry in pending if entry.measured.edited]:
            self._time_old_definitions(edited)
        for stage in range(len(self.method.pairs)):
            self._run_stage(stage, pending)
            size = sum(entry.measured.outcome == "measured" for entry in entries)
            pending = [entry for entry in pending if self._is_worth_more(entry, size)]
        if self.crew.request.backend == "cuda":
            self._profile([entry for entry in entries if _has_moved(entry, size)])

    def _is_worth_more(self, entry: Entry, suite_size: int) -> bool:
        if not wants_more(entry.measured, suite_size):
            return False
        # A row of seconds would take minutes to pin down, so it goes on only under suspicion.
        return self._fits_budget(entry, self.method.fewest_pairs) or _has_moved(entry, suite_size)

    def _fits_budget(self, entry: Entry, pairs: int) -> bool:
        return 4 * pairs * entry.call_seconds <= self.method.row_seconds  # a warm-up and a slice

    def _pairs(self, entry: Entry, stage: int) -> int:
        method = self.method
        most = min(method.pairs[stage], method.generations * max(1, self._width(entry)))
        choices = range(method.fewest_pairs, most + 1)
        return max((n for n in choices if self._fits_budget(entry, n)), default=method.fewest_pairs)

    def _slicing(self, entry: Entry, stage: int) -> Slicing:
        method = self.method
        settle = entry.call_seconds < method.slow_call_seconds
        per_round = 2 * self._pairs(entry, stage) * entry.call_seconds * (1 + settle)
        fewest, most = (max(1, min(n, int(method.row_seconds / per_round))) for n in method.rounds)
        return Slicing(
            fewest_rounds=fewest,
            most_rounds=most,
            settled=method.settled * entry.measured.threshold,
            seconds=method.slice_seconds,
            settle=settle,
            pinned=not entry.threaded,  # one core would hide a loss of parallelism
            timeout=entry.timeout,
        )

    def _run_stage(self, stage: int, entries: Sequence[Entry]) -> None:
        owed = {entry: self._pairs(entry, stage) for entry in entries}
        total, done = sum(owed.values()), 0
        step = f"Timing {plural(len(entries), 'benchmark')}" + (" again" if stage else "")
        if entries:
            self.progress(step, 0, total)
        while waiting := [entry for entry in entries if entry.roles and owed[entry] > 0]:
            width = max(min(self._width(entry), owed[entry]) for entry in waiting)
            found = {each: Generation(stage, [], []) for each in waiting if each.room >= width}
            for lineup in self._lineups(width, waiting):
                if not self._renew(lineup, width, waiting):
                    break
                # In a new order, so that no row always inherits one neighbour's state.
                for entry, generation in random.sample(list(found.items()), len(found)):
                    self._time(entry, min(width, owed[entry]), generation)
                    done = min(total, done + len(generation.head))
                    self.progress(step, max(done, 1), total)
            for entry, generation in found.items():
                if generation.head:
                    entry.measured.generations.append(generation)
                    owed[entry] -= len(generation.head)

    def _renew(self, lineup: Sequence[Role], width: int, entries: Sequence[Entry]) -> bool:
        """False if something else has taken memory since the survey, and fewer must do."""
        try:
            self.crew.renew(lineup)
        except CannotStart as error:
            if not (width and error.reply.get("out_of_memory")):
                raise
            for entry in entries:
                entry.room = min(entry.room, width // 2)
            return False
        return True

    def _width(self, entry: Entry) -> int:
        """Pairs alive at once. A power of two, so that rows of like size share their workers."""
        if entry.room >= self.method.live_pairs:
            return self.method.live_pairs
        return 1 << entry.room.bit_length() >> 1

    def _lineups(self, width: int, entries: Sequence[Entry]) -> list[list[Role]]:
        """Where the sides cannot live together, they live one after the other."""
        roles = [role for role in self.roles if any(role in entry.roles for entry in entries)]
        shuffled = random.sample(roles * max(width, 1), len(roles) * max(width, 1))
        return [shuffled] if width else [[role] for role in shuffled]

    def _time(self, entry: Entry, pairs: int, generation: Generation) -> None:
        crew = self.crew
        workers = [each for role in entry.roles for each in crew.playing(role)[: pairs or 1]]
        if not workers:
            return
        crowded_before = crew.crowded_slices
        try:
            crew.prepare(workers, entry.measured.name, entry.timeout)
            values = crew.take_slices(workers, self._slicing(entry, generation.stage))
        except Failed as failure:
            if failure.reply.get("out_of_memory") and pairs:
                entry.room = pairs // 2  # something else has taken memory since the survey
            else:
                entry.fail(failure.role, failure.reply)
        else:
            crew.machine.observe_load()
            entry.measured.crowded |= crew.crowded_slices > crowded_before
            means, steady = values.mean.round(3).tolist(), values.steady.round(3).tolist()
            for worker, mean, steady_time in zip(workers, means, steady, strict=True):
                getattr(generation, worker.role.name).append(mean)
                getattr(generation, f"{worker.role.name}_steady").append(steady_time)
        crew.release(workers, entry.timeout)

    def _time_old_definitions(self, entries: Sequence[Entry]) -> None:
        """They decide no verdict, so one process takes the turns of a whole stage."""
        crew, role = self.crew, old_role(self.crew.request)
        crew.renew([role])
        for entry in entries:
            [worker] = crew.workers
            reply = worker.ask("prepare", entry.timeout, name=entry.measured.name, check=True)
            if "time" in reply:
                old = replace(entry, roles=[role], replies={role.name: reply})
                slicing, turns = self._slicing(old, 0), range(self._pairs(old, 0))
                with suppress(Failed):
                    means = [float(crew.take_slices([worker], slicing).mean[0]) for _ in turns]
                    entry.measured.old_definition_value = statistics.median(means)
            crew.release([worker], entry.timeout)

    def _profile(self, entries: Sequence[Entry]) -> None:
        """Say where the time of the rows that moved went."""
        entries = [each for each in entries if self._fits_budget(each, self.method.fewest_pairs)]
        if not entries:
            return
        self.progress("Profiling the rows that moved", 0, 1)
        for lineup in self._lineups(int(all(entry.room for entry in entries)), entries):
            self.crew.renew(lineup)
            for entry in entries:
                for worker in self.crew.workers[:]:
                    setattr(entry.measured, f"{worker.role.name}_profile", _of(worker, entry))
                    self.crew.release([worker], entry.timeout)


def _has_moved(entry: Entry, suite_size: int) -> bool:
    measured = entry.measured
    ratio = judge(measured, suite_size).ratio if measured.outcome == "measured" else None
    return ratio is not None and abs(math.log(ratio)) > math.log1p(measured.threshold)


def _of(worker: Worker, entry: Entry) -> Profile | None:
    reply = worker.ask("prepare", entry.timeout, name=entry.measured.name, check=False)
    if "broken" not in reply:
        calls = max(3, min(31, int(0.02 / entry.call_seconds)))
        reply = worker.ask("profile", entry.timeout, calls=calls)
    if "broken" in reply:
        show_output(worker)
        return None
    return Profile(reply.get("kernel_time"), reply.get("launches"), reply.get("peak_bytes"))
