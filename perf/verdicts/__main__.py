"""Runs each experiment that DIR lacks, then prints the table.

python -m perf.verdicts DIR [EXPERIMENT...]

The peers need the packages cuda-bench and pytest-benchmark.
"""

import itertools
import json
import math
import os
import random
import statistics
import subprocess
import sys
import time
import timeit
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from bench_suite import Timed
from bench_suite.worker.timing import _run
from perf.verdicts import score
from perf.verdicts.peers import PEERS, PROJECT
from service.formats import lockstep
from service.protocol.job import JobSpec
from service.runners.local import prepared
from service.runners.measure import measure
from service.runners.pairing import METHODS
from service.runners.scratch import commit, empty_repository

HARMLESS_RUNS, PEER_RUNS, PLANTED_RUNS = 10, 4, 1
SIZES = (0.03, 0.05)
LONG_RUN_PAIRS = 48


class Experiments:
    def __init__(self, folder, repository):
        self.folder, self.repository = folder, repository
        self.base = commit(repository, "Add the library", PROJECT)

    def harmless(self):
        """The peers run between Lockstep's runs, so that all meet the same weather."""
        peer_runs = [(peer, run) for run in range(PEER_RUNS) for peer in PEERS]
        for run in range(HARMLESS_RUNS):
            self.bench(f"harmless-{run}", {})
            due = len(peer_runs) * (run + 1) // HARMLESS_RUNS
            for peer, peer_run in peer_runs[:due]:  # each is skipped once it has run
                self.peer(peer, peer_run)

    def planted(self):
        for run in range(PLANTED_RUNS):
            self.bench(f"planted-{run}", self.steps())
        file = self.folder / "long.json"
        if not file.exists():
            self.edit(self.steps(), only_planted=True)
            spec = JobSpec(name="long", kind="benchmarks", benchmarks=["benchmarks"])
            with prepared(self.repository, spec, head=None, base=self.base, backend=None) as sides:
                method = replace(METHODS[sides.backend], pairs=(LONG_RUN_PAIRS,), generations=99)
                file.write_bytes(lockstep.write(measure(sides, lambda *_: None, method)))

    def bursts(self):
        self.bench("bursts", self.steps(), ["gpu", *["cpu"] * len(os.sched_getaffinity(0))])

    def small_card(self):
        self.bench("small-card", {}, ["memory"], ["builtin"])

    def harness(self):
        """The loop around a call that does nothing: batched as for calls of three lengths."""
        nothing = Timed(tuple)
        costs = {
            name: statistics.median(
                1e9 * statistics.mean(_run(nothing, tuple, calls, math.inf)) for _ in range(500)
            )
            for name, calls in (("1 µs", 600), ("25 µs", 24), ("100 µs", 6))
        }
        (self.folder / "harness.json").write_text(json.dumps(costs))

    def bench(self, name, steps, neighbours=(), arguments=()):
        """`lockstep bench` as a user runs it, timed as a whole."""
        file = self.folder / f"{name}.json"
        if file.exists():
            return
        self.edit(steps)
        with beside(neighbours):
            command = ["service", "bench", "--base", self.base, "--save", file, *arguments]
            self.timed(file, command, cwd=self.repository.path, statuses=(0, 1))

    def peer(self, peer, run):
        """One side's run, in half the time of a whole comparison."""
        file = self.folder / f"peer-{peer.replace(' ', '-')}-{run}.json"
        if not file.exists():
            runs = score.runs(self.folder, "harmless-*")
            seconds = statistics.median(each.seconds for each in runs) / 2
            a_row = seconds / len(runs[0].rows)  # its start-up and set-up come on top
            self.timed(file, ["perf.verdicts.peers", peer, str(a_row), file])

    def timed(self, file, command, cwd=None, statuses=(0,)):
        began = time.monotonic()
        done = subprocess.run([sys.executable, "-m", *command], cwd=cwd, capture_output=True)
        seconds = time.monotonic() - began
        if done.returncode not in statuses:
            sys.exit(f"{file.stem} failed: {(done.stdout + done.stderr).decode()[-2000:]}")
        file.with_suffix(".seconds").write_text(f"{seconds:.1f}")
        print(f"{file.stem}: {seconds:.1f} s", file=sys.stderr)

    def edit(self, steps, only_planted=False):
        """Every run gets its own unrelated edit, which moves things about in memory."""
        self.repository.run("checkout", "--quiet", ".")
        library, size = self.repository.path / "gpulib", random.randrange(100, 20_000)
        (library / "unrelated.py").write_text(f"BALLAST = [bytes(n % 700) for n in range({size})]")
        (library / "planted.py").write_text(f"STEPS = {steps!r}")
        if only_planted:
            with (self.repository.path / "benchmarks/rows.py").open("a") as file:
                print(f"registered[:] = [r for r in registered if r.name in {[*steps]}]", file=file)

    def steps(self):
        """Turns of an empty loop that add about 3% to a random third of the rows, 5% to another."""
        file = self.folder / "plan.json"
        if not file.exists():
            self.bench("harmless-0", {})
            runs = score.runs(self.folder, "harmless-*")
            names = random.sample(sorted(runs[0].rows), 2 * (len(runs[0].rows) // 3))
            loops = timeit.repeat("for _ in s: pass", "s = (None,) * 1000", number=100, repeat=200)
            step_ns = statistics.median(loops) * 1e4
            plan = {}
            for name, size in zip(names, itertools.cycle(SIZES)):
                usual = statistics.median(run.rows[name].previous for run in runs)
                plan[name] = {"size": size, "steps": max(1, round(size * usual / step_ns))}
            file.write_text(json.dumps(plan))
        return {name: each["steps"] for name, each in json.loads(file.read_text()).items()}


@contextmanager
def beside(neighbours):
    with ExitStack() as stack:
        for kind in neighbours:
            command = [sys.executable, "-m", "perf.verdicts.neighbours", kind]
            started = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            if not stack.enter_context(started).stdout.readline():
                sys.exit(f"the {kind} neighbour would not start")
        yield


def main(folder, *chosen):
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with empty_repository() as repository:
        experiments = Experiments(folder, repository)
        for name in chosen or ("harness", "harmless", "planted", "bursts", "small_card"):
            getattr(experiments, name)()
    print(score.table(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
