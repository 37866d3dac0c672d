"""Work in a short-lived process, whose memory is capped and is all given back.

The process is this module as a program. It ends with its standard input, so never outlives us.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from service.errors import LockstepError

MAX_BYTES = 2 * 2**30
MAX_CPU_SECONDS = 120
SMALL_REPORT_BYTES = 4 * 2**20  # reading it takes less than starting a process

Value = TypeVar("Value")
Call = Callable[..., Any]  # takes a function that pickle can name, then its arguments

_large_reports = threading.Lock()


class OverLimit(LockstepError):
    pass


def read(name: str, size: int, reader: Callable[..., Value], *arguments: object) -> Value:
    """Parsed, a crafted report takes many times its size, and would hold the interpreter's lock."""
    if size <= SMALL_REPORT_BYTES:
        return reader(*arguments)
    with _large_reports, process() as call:
        try:
            value: Value = call(reader, *arguments)
        except OverLimit as error:
            raise LockstepError(f"cannot read {name}: {error}") from None
    return value


@contextmanager
def process() -> Iterator[Call]:
    """It starts at the first call."""
    with ExitStack() as stack:

        @cache
        def started() -> subprocess.Popen[bytes]:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(MAX_BYTES), str(MAX_CPU_SECONDS)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each reserves a buffer
                process_group=0,  # Ctrl-C lets the server finish what it has in hand
            )
            stack.enter_context(suppress(BrokenPipeError))
            stack.enter_context(child)
            stack.callback(child.kill)
            return child

        yield lambda *call: _ask(started(), call)


def _ask(child: subprocess.Popen[bytes], question: object) -> Any:
    assert child.stdin and child.stdout
    try:
        pickle.dump(question, child.stdin)
        child.stdin.flush()
        value, error = pickle.load(child.stdout)
    except (BrokenPipeError, EOFError, pickle.UnpicklingError):
        # Native code that is refused memory aborts or faults.
        if -child.wait() not in (signal.SIGXCPU, signal.SIGABRT, signal.SIGSEGV):
            raise OSError(f"a helper process ended with status {child.returncode}") from None
        limits = f"{MAX_BYTES >> 20:,} MiB of memory or {MAX_CPU_SECONDS} s of processor time"
        raise OverLimit(f"it needs more than the limit of {limits}") from None
    if error:
        raise error
    return value


def _answer(most_seconds: int) -> None:
    function, *arguments = pickle.load(sys.stdin.buffer)
    used = resource.getrusage(resource.RUSAGE_SELF)
    _limit(resource.RLIMIT_CPU, int(used.ru_utime + used.ru_stime) + most_seconds)
    answer: tuple[object, LockstepError | None]
    try:
        answer = function(*arguments), None
    except LockstepError as error:
        answer = None, error
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.flush()


def _limit(kind: int, most: int) -> None:
    _, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


def main(most_bytes: int, most_seconds: int) -> None:
    _limit(resource.RLIMIT_DATA, most_bytes)
    _limit(resource.RLIMIT_CORE, 0)
    try:
        with suppress(EOFError, BrokenPipeError):
            while True:
                _answer(most_seconds)
    except MemoryError:
        os.abort()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
