"""One worker process, from the measuring end of its pipes."""

import functools
import math
import os
import select
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

import bench_suite
from service.git.repository import Repository
from service.protocol.job import BUILTIN
from service.protocol.measure import MeasureRequest, Side

Reply = dict[str, Any]

WORKER = Path(bench_suite.__file__).with_name("worker") / "__main__.py"
START_TIMEOUT = 600  # importing a project may compile it
MAX_REPLY_BYTES = 16 * 2**20
OUTPUT_TAIL_BYTES = 8000


@dataclass(frozen=True)
class Role:
    """Whose code a worker runs, under whose benchmark files."""

    name: str
    side: Side
    files_root: Path


class Worker:
    def __init__(self, request: MeasureRequest, role: Role, scout: bool = False) -> None:
        self.role = role
        self.output = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the worker
        their_requests, self.requests = os.pipe()
        self.replies, their_replies = os.pipe()
        self.unread = b""
        self.poller = select.poll()
        self.poller.register(self.replies, select.POLLIN)
        try:
            self.process = subprocess.Popen(
                _command(request, role, scout),
                cwd=role.side.root,
                env=role.side.env
                | {
                    "CUPY_SEED": "0",
                    "LOCKSTEP_BACKEND": request.backend,
                    "LOCKSTEP_BENCHMARKS_ROOT": str(role.files_root),
                    "LOCKSTEP_REQUEST_FD": f"{their_requests:04}",
                    "LOCKSTEP_REPLY_FD": f"{their_replies:04}",
                },
                stdin=subprocess.DEVNULL,
                stdout=self.output,
                stderr=self.output,
                pass_fds=(their_requests, their_replies),
                # Not a new session: if we are killed, the kernel then hangs up on stopped workers.
                process_group=0,
            )
        finally:
            os.close(their_requests)
            os.close(their_replies)
        self.timing_pid = self.process.pid
        self.greeting: Reply | None = None
        self.ended = False

    def greet(self) -> Reply:
        """Wait until it has loaded its benchmarks."""
        if self.greeting is None:
            self.greeting = self.receive(START_TIMEOUT)
            pid = self.greeting.get("pid", self.timing_pid)
            with suppress(OSError, TypeError):
                if pid and os.getpgid(pid) == self.process.pid:
                    self.timing_pid = pid
        return self.greeting

    def send(self, do: str, **arguments: object) -> None:
        with suppress(BrokenPipeError):  # receive() says why
            os.write(self.requests, orjson.dumps({"do": do, **arguments}) + b"\n")

    def receive(self, timeout: float) -> Reply:
        """Its next reply. A crash, a hang or nonsense reads as a `broken` one, and ends it."""
        deadline = time.monotonic() + timeout
        while b"\n" not in self.unread:
            if not self.poller.poll(min(max(0, deadline - time.monotonic()), 86_400) * 1000):
                return self._give_up(f"it hung: no answer in {timeout:g} s")
            if not (data := os.read(self.replies, 2**16)):
                return self._give_up(self._cause_of_death())
            self.unread += data
            if len(self.unread) > MAX_REPLY_BYTES:
                return self._give_up(f"its worker's reply is over {MAX_REPLY_BYTES:,} bytes")
        line, _, self.unread = self.unread.partition(b"\n")
        try:
            reply: Reply = orjson.loads(line)
            valid = all(0 < reply.get(key, 1) < math.inf for key in ("time", "steady"))
        except (orjson.JSONDecodeError, AttributeError, TypeError):
            valid = False
        if not valid:
            return self._give_up(f"its worker broke the protocol with {line[:200]!r}")
        if reply.get("poisoned"):
            self.kill()
        return reply

    def ask(self, do: str, timeout: float, **arguments: object) -> Reply:
        self.send(do, **arguments)
        return self.receive(timeout)

    def pause(self) -> None:
        """A thread that spins in an idle worker would slow both sides alike."""
        if not self.ended:
            os.killpg(self.process.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        if not self.ended:
            os.killpg(self.process.pid, signal.SIGCONT)

    def run_on(self, cores: set[int]) -> None:
        """Moves the timing thread alone, and leaves the driver's threads where they are."""
        with suppress(ProcessLookupError):
            os.sched_setaffinity(self.timing_pid, cores)

    def kill(self) -> None:
        # The process is reaped only in close(), so its group's id cannot have been reused.
        if not self.ended:
            self.ended = True
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.process.wait()
        os.close(self.requests)
        os.close(self.replies)
        self.output.close()

    def take_output(self) -> str:
        """The end of what it has printed since the last call."""
        size = os.fstat(self.output.fileno()).st_size
        tail = os.pread(self.output.fileno(), OUTPUT_TAIL_BYTES, max(0, size - OUTPUT_TAIL_BYTES))
        self.output.seek(0)
        self.output.truncate()
        return tail.decode(errors="replace")

    def _give_up(self, reason: str) -> Reply:
        self.kill()
        return {"broken": reason, "poisoned": True}

    def _cause_of_death(self) -> str:
        deadline = time.monotonic() + 5
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        while not (end := os.waitid(os.P_PID, self.process.pid, flags)):
            if time.monotonic() > deadline:
                return "it closed its worker's reply pipe"
            time.sleep(0.01)
        if end.si_code == os.CLD_EXITED:
            return f"its process exited with status {end.si_status}"
        return f"its process crashed: {signal.strsignal(end.si_status)}"


def _command(request: MeasureRequest, role: Role, scout: bool) -> list[str | Path]:
    if request.spec.worker:
        return ["sh", "-c", request.spec.worker]
    copies = [side.root for side in (request.base, request.head) if side]
    copies += _checkouts(request.working_tree) if request.working_tree else []
    settings = {
        "benchmarks": [path for path in request.spec.benchmarks if path != BUILTIN],
        "builtin": BUILTIN in request.spec.benchmarks,
        "foreign": [str(path) for path in copies if path != role.side.root],
        "installed": role.side.installed,
        "scout": scout,
    }
    return [role.side.python, WORKER, orjson.dumps(settings).decode()]


@functools.cache
def _checkouts(working_tree: Path) -> list[Path]:
    """An editable install may point at any worktree of the repository."""
    lines = Repository(working_tree).text("worktree", "list", "--porcelain").split("\n")
    named = (line.removeprefix("worktree ") for line in lines if line.startswith("worktree "))
    return [working_tree, *map(Path, named)]
