"""The timed loop."""

import itertools
import threading
import time
from types import SimpleNamespace

import pytest

from bench_suite import Timed
from bench_suite.worker import timing
from bench_suite.worker.cupti import _busy_time


@pytest.fixture
def spend(monkeypatch):
    """Moves a clock that nothing else does."""
    spent = []
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: sum(spent)))
    return spent.append


def test_reset_precedes_every_call_and_is_not_timed(spend):
    events = []

    def step(name, seconds):
        return lambda: (events.append(name), spend(seconds))

    timed = Timed(step("call", 0.01), reset=step("reset", 0.02))
    taken = timing.time_slice(timed, step("wait", 0), 0.05, settle=True)
    assert events == ["reset", "wait", "call", "wait"] * 6
    assert taken.time == pytest.approx(10e6)


@pytest.mark.parametrize("period", [2, 3, 4])
@pytest.mark.parametrize("phase", [0, 1])
def test_a_slow_rows_regular_stall_cannot_hide_among_the_untimed_calls(spend, period, phase):
    calls = itertools.count(phase)
    timed = Timed(lambda: spend(0.002 if next(calls) % period else 0.012))
    slices = [timing.time_slice(timed, lambda: None, 0.001, settle=True) for _ in range(200)]
    assert {round(each.time) for each in slices} == {2e6, 12e6}


def test_work_in_a_thread_shows_however_long_it_waits_for_a_core():
    def work():
        end = time.thread_time() + 0.01
        while time.thread_time() < end:
            pass

    def call():
        thread = threading.Thread(target=work)
        thread.start()
        time.sleep(0.3)
        thread.join()

    _, threaded = timing.trial(Timed(call), lambda: None)
    assert threaded


def test_overlapping_kernels_count_once():
    assert _busy_time([(10, 20), (0, 5), (12, 15), (18, 30)]) == 25
