"""The timed loop."""

import os
import resource
import time
from collections.abc import Callable
from itertools import repeat

from bench_suite import Timed

Wait = Callable[[], object]

SETTLE_SHARE = 0.2  # of a slice, spent untimed while the caches fill again after a switch
TRIAL_SECONDS = 0.003
THREADED_SHARE = 0.1


def time_slice(timed: Timed, wait: Wait, seconds: float, settle: bool) -> float:
    """Mean ns a call, to an idle device, over about `seconds` and at least one call."""
    budget = seconds * 1e9
    expected = _mean_within(timed, wait, budget * SETTLE_SHARE, budget) if settle else budget
    return _mean_within(timed, wait, budget, expected)


def trial(timed: Timed, wait: Wait) -> tuple[float, bool]:
    """A first idea of its time, and whether other threads or processes share in the work."""
    began, others_before = time.perf_counter(), _others_cpu_time()
    mean = time_slice(timed, wait, TRIAL_SECONDS, settle=False)
    share = (_others_cpu_time() - others_before) / (time.perf_counter() - began)
    return mean, share > THREADED_SHARE or _has_children()


def _mean_within(timed: Timed, wait: Wait, budget: float, expected: float) -> float:
    """Calls go in batches sized to the time left, so that the clock is no part of a call."""
    clock = time.perf_counter_ns
    run = _batch_with_reset if timed.reset else _batch
    calls = spent = 0
    began = now = clock()
    while not calls or now - began + expected / 2 < budget:
        batch = max(1, min(int((budget - (now - began)) / expected), 64 * (calls + 1)))
        spent += run(timed, wait, batch)
        calls += batch
        now = clock()
        expected = (now - began) / calls
    return spent / calls


def _batch(timed: Timed, wait: Wait, calls: int) -> int:
    call = timed.call
    began = time.perf_counter_ns()
    for _ in repeat(None, calls):
        call()
        wait()
    return time.perf_counter_ns() - began


def _batch_with_reset(timed: Timed, wait: Wait, calls: int) -> int:
    call, reset, clock = timed.call, timed.reset, time.perf_counter_ns
    assert reset
    spent = 0
    for _ in repeat(None, calls):
        reset()
        wait()
        began = clock()
        call()
        wait()
        spent += clock() - began
    return spent


def _others_cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() - time.thread_time() + children.ru_utime + children.ru_stime


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
