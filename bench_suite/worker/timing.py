"""The timed loop."""

import os
import resource
import time
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from bench_suite import Timed

Wait = Callable[[], object]

# After a switch of process, the first call waits for the GPU to change context, and the next few
# run up to a third slower while the caches fill.
SETTLE_SECONDS = 0.0002
BATCHES = 16  # at most, with three calls or more in each where that leaves four
OVERRUN = 10  # times its length; cutting a slice at every stall would overweigh the stalls
TRIAL_SECONDS = 0.003
THREADED_SHARE = 0.1


class Slice(NamedTuple):
    """In ns a call, each call to an idle device."""

    time: float  # the mean
    steady: float  # the mean of the faster half of its batches, which no interrupt has hit


def time_slice(timed: Timed, wait: Wait, seconds: float, settle: bool) -> Slice:
    """About `seconds` of calls, and at least one. Unless it may settle first, just one."""
    calls = max(1, round(seconds / _settle(timed, wait))) if settle else 1
    if settle and calls < 4 and os.urandom(1)[0] % 2:
        once(timed, wait)  # or a stall on every second call would always fall among the untimed
    run = _run_with_reset if timed.reset else _run
    batches = sorted(run(timed, wait, calls, time.perf_counter() + OVERRUN * seconds))
    faster = batches[: max(1, len(batches) // 2)]
    return Slice(1e9 * sum(batches) / len(batches), 1e9 * sum(faster) / len(faster))


def trial(timed: Timed, wait: Wait) -> tuple[float, bool]:
    """A first idea of its time, and whether other threads or processes share in the work."""
    began, own_before, others_before = time.perf_counter(), time.thread_time(), _others_cpu_time()
    times = [once(timed, wait)]
    while time.perf_counter() - began < TRIAL_SECONDS:
        times.append(once(timed, wait))
    others, own = _others_cpu_time() - others_before, time.thread_time() - own_before
    # On a busy machine the clock also counts waits for a core, so any share of it may be small.
    shared = others > min(own, THREADED_SHARE * (time.perf_counter() - began))
    return 1e9 * sum(times) / len(times), shared or _has_children()


def _settle(timed: Timed, wait: Wait) -> float:
    """Returns the seconds that a call can be expected to take."""
    shortest = once(timed, wait)
    end = time.perf_counter() + SETTLE_SECONDS
    while time.perf_counter() < end and shortest < 5 * SETTLE_SECONDS:
        shortest = min(shortest, once(timed, wait))
    return shortest


def once(timed: Timed, wait: Wait) -> float:
    if timed.reset:
        timed.reset()
        wait()
    began = time.perf_counter()
    timed.call()
    wait()
    return time.perf_counter() - began


def _run(timed: Timed, wait: Wait, calls: int, deadline: float) -> list[float]:
    size = max(1, calls // BATCHES, min(3, calls // 4))
    ends_of_batches = ([False] * (size - 1) + [True]) * (calls // size)
    call, clock = timed.call, time.perf_counter
    stamps = [clock()]
    for ends_batch in ends_of_batches:
        call()
        wait()
        if ends_batch:
            stamps.append(now := clock())
            if now > deadline:
                break
    return [(end - start) / size for start, end in pairwise(stamps)]


def _run_with_reset(timed: Timed, wait: Wait, calls: int, deadline: float) -> list[float]:
    times = [once(timed, wait)]
    while len(times) < calls and time.perf_counter() < deadline:
        times.append(once(timed, wait))
    return times


def _others_cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() - time.thread_time() + children.ru_utime + children.ru_stime


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
