"""Pairing on a card that cannot hold every worker. The card is a folder; the workers are real."""

import contextlib
import sys
import threading

import psutil
import pytest

from service.analysis.verdicts import compare
from service.protocol.job import JobSpec
from service.protocol.measure import MeasureRequest, Side
from service.runners import crew, measure
from service.runners.pairing import Method

# Just enough of CuPy. Each process books its megabytes in a file named by its id.
CUPY = """
import fcntl, os, time
from pathlib import Path
from types import SimpleNamespace as Names

CARD = Path(os.environ["CARD"])

def alive(file):
    try:
        return Path(f"/proc/{file.name}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False

def hold(megabytes):
    with open(CARD / "size") as size:
        fcntl.flock(size, fcntl.LOCK_EX)
        own = CARD / str(os.getpid())
        others = [f.stat().st_size for f in CARD.glob("[0-9]*") if f != own and alive(f)]
        if others and (CARD / "exclusive").exists():
            raise RuntimeError("cudaErrorDevicesUnavailable")
        if sum(others) + megabytes + 500 > int(size.read()):
            raise RuntimeError("cudaErrorMemoryAllocation: out of memory")
        own.touch()
        os.truncate(own, megabytes + 500)

def queue(seconds):
    # On a busy card, any call takes one turn of its scheduler.
    time.sleep(0.03) if (CARD / "busy").exists() else seconds and time.sleep(seconds)

nothing = lambda: None
runtime = Names(deviceSynchronize=nothing, free=hold, CUDARuntimeError=RuntimeError)
cuda = Names(runtime=runtime, Stream=Names(null=Names(use=nothing)))
random = Names(reset_states=nothing)
RawKernel = lambda *_: lambda *_: queue(0)
get_default_memory_pool = lambda: Names(free_all_blocks=lambda: hold(0))
get_default_pinned_memory_pool = lambda: Names(free_all_blocks=nothing)
"""
BENCHMARKS = """
import lib
from bench_suite import benchmark

@benchmark("{megabytes}", threshold="20%", megabytes=SIZES)
def row(xp, megabytes):
    xp.hold(megabytes)
    return lambda: xp.queue(lib.SECONDS)
"""


class Card:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.resize(4000)

    def resize(self, megabytes):
        (self.folder / "size").write_text(str(megabytes))

    def compute_processes(self):
        alive = []
        for file in self.folder.glob("[0-9]*"):
            with contextlib.suppress(psutil.NoSuchProcess):
                if psutil.Process(int(file.name)).status() != psutil.STATUS_ZOMBIE:
                    alive.append(file)
        return alive

    def free_memory(self):
        held = sum(file.stat().st_size for file in self.compute_processes())
        return int((self.folder / "size").read_text()) - held

    def exclusive(self):
        return (self.folder / "exclusive").exists()

    def clock(self):
        return 900

    def throttle_reasons(self):
        return {"heat"}


@pytest.fixture
def card(tmp_path, monkeypatch):
    card = Card(tmp_path / "card")
    monkeypatch.setattr(measure, "find_card", lambda _: card)
    return card


def verdicts(card, sizes, on_import="", progress=lambda *_: None):
    sides = {}
    for name, seconds in (("base", 0.002), ("head", 0.02)):
        root = card.folder.with_name(name)
        (root / "benchmarks").mkdir(parents=True)
        (root / "cupy.py").write_text(CUPY)
        (root / "lib.py").write_text(f"SECONDS = {seconds}\n{on_import}")
        (root / "benchmarks/b.py").write_text(BENCHMARKS.replace("SIZES", str(sizes)))
        sides[name] = Side(root=root, python=sys.executable, env={"CARD": str(card.folder)})
    spec = JobSpec(name="bench", kind="benchmarks", benchmarks=["benchmarks"])
    request = MeasureRequest(spec=spec, backend="cuda", **sides)
    comparison = compare(measure.measure(request, progress, Method((4,) * 4, live_pairs=4)))
    assert comparison.conditions.throttle_reasons == ["heat"]
    return {row.name: row.verdict for row in comparison.rows}


def test_each_row_gets_as_many_live_workers_as_fit(card):
    assert verdicts(card, [10, 1200, 3000, 5000]) == {
        "10": "regressed",
        "1200": "regressed",  # one pair at a time
        "3000": "regressed",  # one side at a time
        "5000": "skipped",
    }


def test_memory_that_a_neighbour_takes_later_only_narrows_the_generations(card):
    def progress(step, *_):
        if step == "Timing 1 benchmark" and card.free_memory() > 2500:
            card.resize(1500)

    assert verdicts(card, [10], progress=progress) == {"10": "regressed"}


def test_an_exclusive_card_holds_one_process_even_while_they_import(card):
    (card.folder / "exclusive").touch()
    assert verdicts(card, [10], on_import="import cupy; cupy.hold(0)") == {"10": "regressed"}


def test_a_neighbours_burst_is_waited_out(card):
    busy = card.folder / "busy"

    def progress(step, done, _total):
        if step == "Timing 1 benchmark" and not done:
            busy.touch()
            threading.Timer(5, busy.unlink).start()

    assert verdicts(card, [10], progress=progress) == {"10": "regressed"}


def test_a_slowdown_that_a_busy_card_hides_is_not_unchanged(card, monkeypatch):
    monkeypatch.setattr(crew, "PATIENCE_SECONDS", 0.1)
    (card.folder / "busy").touch()
    assert verdicts(card, [10]) == {"10": "inconclusive"}
