"""The worker's end of the protocol: one JSON request a line, one JSON reply a line."""

import contextlib
import faulthandler
import functools
import gc
import inspect
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from bench_suite import Skip, Timed
from bench_suite.definition import Benchmark, WrongResult
from bench_suite.worker import layout, timing
from bench_suite.worker.backends import Cpu, Cuda
from bench_suite.worker.digest import Digests
from bench_suite.worker.discovery import benchmark_code, discover
from bench_suite.worker.isolation import Isolation, WrongSide

Reply = dict[str, Any]


class Worker:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.ballast_before_imports = self.ballast = layout.ballast()
        files_root = Path(os.environ["LOCKSTEP_BENCHMARKS_ROOT"])
        paths = benchmark_code(files_root, settings["benchmarks"])
        self.isolation = Isolation(
            root=Path.cwd(),
            foreign=[Path(each) for each in settings["foreign"]],
            benchmark_paths=[files_root / each for each in paths],
            installed=settings["installed"],
        )
        self.isolation.install()
        if settings["scout"]:
            self.isolation.watch_files()
        self.benchmarks, self.errors = discover(files_root, paths, settings["builtin"])
        self.timed: Timed | None = None
        if os.environ["LOCKSTEP_BACKEND"] == "cuda":
            # Now, while earlier workers still let go of the device. start() says what failed.
            with contextlib.suppress(Exception):
                import cupy  # noqa: F401

    @functools.cached_property
    def backend(self) -> Cpu | Cuda:
        return Cuda() if os.environ["LOCKSTEP_BACKEND"] == "cuda" else Cpu()

    def list(self) -> Reply:
        digests = Digests(self.isolation.benchmark_paths)
        return {
            "benchmarks": [
                {
                    "name": each.name,
                    "definition": digests.of(each),
                    "threshold": each.threshold,
                    "timeout": each.timeout,
                    "stands_in": self.isolation.stands_in(each),
                }
                for each in self.benchmarks.values()
            ],
            "errors": self.errors,
        }

    def start(self) -> Reply:
        self.backend.crowded()  # loads its kernel
        gc.collect()
        gc.freeze()  # collections stay on, as for users, but need not walk every library
        return {}

    def copy_rate(self) -> Reply:
        return {"copy_rate": self.backend.copy_rate()}

    def prepare(self, name: str, check: bool) -> Reply:
        self.release()
        benchmark = self.benchmarks[name]
        if benchmark.gpu_only and not isinstance(self.backend, Cuda):
            raise Skip("needs a GPU")
        self.timed = timed = self._set_up(benchmark)
        if timed.reset:
            timed.reset()
            self.backend.synchronize()
        result = timed.call()
        self.backend.synchronize()
        if inspect.iscoroutine(result) or inspect.isgenerator(result):
            raise TypeError(
                f"the call returned a {type(result).__name__}, and did none of its work"
            )
        if not check:
            return {}
        if timed.check and (verdict := timed.check(result)) is not None and not verdict:
            raise WrongResult("its check failed")
        del result
        time, threaded = timing.trial(timed, self.backend.synchronize)
        return {
            "time": time,
            "threaded": threaded,
            "loads_project": self.isolation.verify(benchmark),
            "bytes_moved": timed.bytes_moved and int(timed.bytes_moved),
            "operations": timed.operations and int(timed.operations),
        }

    def time(self, seconds: float, settle: bool) -> Reply:
        assert self.timed
        taken = timing.time_slice(self.timed, self.backend.synchronize, seconds, settle)
        return taken._asdict() | {"crowded": self.backend.crowded()}

    def profile(self, calls: int) -> Reply:
        assert self.timed
        return self.backend.profile(self.timed, calls)

    def release(self) -> Reply:
        self.timed = None
        gc.collect()
        self.backend.free_memory()
        return {}

    def _set_up(self, benchmark: Benchmark) -> Timed:
        self.ballast = layout.ballast()
        self.isolation.begin()
        self.backend.begin()
        made = benchmark.set_up(self.backend.xp, **benchmark.arguments)
        self.backend.synchronize()
        if isinstance(made, Timed):
            return made
        if callable(made):
            return Timed(made)
        raise TypeError(f"set-up must return the call to time, not {type(made).__name__}")

    def answer(self, request: dict[str, Any]) -> Reply:
        try:
            reply: Reply = getattr(self, request.pop("do"))(**request)
        except Skip as reason:
            return {"skipped": str(reason) or "no reason given"}
        except Exception as error:  # noqa: BLE001 - any fault of a benchmark is that row's alone
            traceback.print_exc()
            kind = type(error).__name__
            return {
                "broken": f"{kind}: {' '.join(str(error).split())}".removesuffix(": "),
                "out_of_memory": isinstance(error, MemoryError)
                or "out of memory" in str(error).lower(),
                "wrong_side": isinstance(error, WrongSide),
                "poisoned": "backend" not in vars(self) or not self.backend.healthy(),
            }
        return reply


def main() -> None:
    faulthandler.enable()
    request_fd, reply_fd = (int(os.environ[f"LOCKSTEP_{end}_FD"]) for end in ("REQUEST", "REPLY"))
    for fd in (request_fd, reply_fd):
        os.set_inheritable(fd, False)
    with os.fdopen(request_fd) as requests, os.fdopen(reply_fd, "w", buffering=1) as replies:
        worker = Worker(json.loads(sys.argv.pop()))
        replies.write(json.dumps({"pid": os.getpid()}) + "\n")
        for line in requests:
            reply = worker.answer(json.loads(line))
            sys.stdout.flush()
            replies.write(json.dumps(reply) + "\n")
