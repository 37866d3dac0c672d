"""Runs one command, and sees that nothing it started outlives it or the runner.

A script that needs only the standard library, because it is the first process in a sandbox.
Standard input brings the command as a line of JSON, which keeps secrets off command lines. After
that, a byte there asks every process to stop, and its end (the runner has gone) kills them.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

STARTED = b"\0lockstep\0"
PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for status in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            parent = int((status / "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(status.name))
    found = [os.getpid()]
    for process in found:
        found += children.pop(process, [])
    return found[1:]


def signal_all(group: int, number: int) -> None:
    for process in descendants() or [-group]:  # without /proc, the group is all that we know
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process, number)


def wait_for(command: int, wakeup: int) -> int:
    """The command's exit status, as a shell would give it."""
    while True:
        process, status = os.waitpid(-1, os.WNOHANG)
        if process == command:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        if process:
            continue
        if wakeup in select.select([0, wakeup], [], [])[0]:
            os.read(wakeup, 4096)
        elif os.read(0, 1):
            signal_all(command, signal.SIGTERM)
            signal_all(command, signal.SIGCONT)
        else:
            return 128 + signal.SIGKILL


def main() -> int:
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # a daemon's parent becomes this process
        libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # or a job could hold standard input open
    order = json.loads(sys.stdin.buffer.readline())
    wakeup, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    # Being told to stop is the runner's business: it may be letting this job finish.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    os.write(1, STARTED)
    try:
        command = subprocess.Popen(
            **order, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, start_new_session=True
        )
    except OSError as error:
        print(error, flush=True)
        return 127
    try:
        return wait_for(command.pid, wakeup)
    finally:
        with suppress(ChildProcessError):
            while True:
                signal_all(command.pid, signal.SIGKILL)
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
                time.sleep(0.005)


if __name__ == "__main__":
    sys.exit(main())
