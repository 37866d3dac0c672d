"""Runs a job's commands under a keeper, in the sandbox, until they end or the job is stopped."""

import json
import math
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from service.errors import LockstepError
from service.protocol.runner import Ending
from service.runners import keeper

GRACE_SECONDS = 5  # between asking a job's processes to stop and killing them
POLL_SECONDS = 0.1
TAIL_BYTES = 8192
LAUNCHER_VARIABLES = ("PATH", "HOME", "LD_LIBRARY_PATH", "XDG_RUNTIME_DIR", "DOCKER_HOST")


class MachineFault(LockstepError):
    """This host's doing, not the commit's."""


class Stopped(LockstepError):
    def __init__(self, ending: Ending, message: str) -> None:
        super().__init__(message)
        self.ending = ending


class Stop:
    """Whether a job must end early, and why. Any thread may ask for it."""

    def __init__(self, timeout: float = math.inf) -> None:
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self.requested: Stopped | None = None

    def request(self, ending: Ending, message: str) -> None:
        self.requested = self.requested or Stopped(ending, message)

    def reason(self) -> Stopped | None:
        if not self.requested and time.monotonic() > self._deadline:
            return Stopped("timed_out", f"the job passed its timeout of {self._timeout:g} s")
        return self.requested

    def check(self) -> None:
        if reason := self.reason():
            raise reason

    @contextmanager
    def clock_paused(self) -> Iterator[None]:
        """Waiting for others is not the job's own time."""
        left, self._deadline = self._deadline - time.monotonic(), math.inf
        try:
            yield
        finally:
            self._deadline = time.monotonic() + left


@dataclass(frozen=True)
class Access:
    """What a sandboxed command may reach, beyond the host's programs."""

    writable: Sequence[Path] = ()
    readable: Sequence[Path] = ()
    devices: Sequence[Path] = ()
    cards: Sequence[str] = ()  # the UUIDs of NVIDIA's, for a container engine


Sandbox = Callable[[Access], list[str]]  # gives the words to put before a command


def unsandboxed(access: Access) -> list[str]:
    return []


@dataclass(frozen=True)
class Finished:
    status: int
    tail: str  # the end of its output


@dataclass(frozen=True)
class Shell:
    output: Callable[[bytes], object]
    sandbox: Sandbox = unsandboxed
    stop: Stop = field(default_factory=Stop)

    def say(self, text: str) -> None:
        self.output(f"--- {text}\n".encode(errors="replace"))

    def script(self, text: str, cwd: Path, env: Mapping[str, str], access: Access) -> Finished:
        return self.run(["/bin/sh", "-ec", text], cwd, env, access)

    def run(
        self, command: Sequence[str | Path], cwd: Path, env: Mapping[str, str], access: Access
    ) -> Finished:
        """On return, every process that the command started has ended."""
        self.stop.check()
        order = {"args": list(map(str, command)), "cwd": str(cwd), "env": dict(env)}
        with subprocess.Popen(
            [*self.sandbox(access), sys.executable, "-I", "-S", keeper.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # The sandbox's own processes are visible from inside it.
            env={k: v for k, v in os.environ.items() if k in LAUNCHER_VARIABLES},
            cwd="/",
            start_new_session=True,
        ) as process:
            assert process.stdin
            try:
                _send(process, json.dumps(order).encode() + b"\n")
                started, tail = self._relay(process)
            finally:
                with suppress(BrokenPipeError):
                    process.stdin.close()
                try:
                    process.wait(GRACE_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()
        self.stop.check()
        if not started:
            raise MachineFault(f"the sandbox did not start: {tail.strip()}")
        return Finished(process.returncode, tail)

    def _relay(self, process: subprocess.Popen[bytes]) -> tuple[bool, str]:
        assert process.stdout
        started, tail, kill_at = False, b"", math.inf
        while time.monotonic() < kill_at:
            if kill_at == math.inf and self.stop.reason():
                _send(process, b".")
                kill_at = time.monotonic() + GRACE_SECONDS
            if not select.select([process.stdout], [], [], POLL_SECONDS)[0]:
                if process.poll() is None:
                    continue
                break
            if not (data := os.read(process.stdout.fileno(), 2**16)):
                break
            if not started and keeper.STARTED in tail + data:
                started, data, tail = True, (tail + data).partition(keeper.STARTED)[2], b""
            if started:
                self.output(data)
            tail = (tail + data)[-TAIL_BYTES:]
        return started, tail.decode(errors="replace")


def _send(process: subprocess.Popen[bytes], data: bytes) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(data)
        process.stdin.flush()
