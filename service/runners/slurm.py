"""Runs each job in a Slurm allocation of its own.

The launcher leases a job, keeps the lease alive while it waits in Slurm's queue, and passes it to a
one-job runner: this module, started by `srun`. So no node holds the runner's token.
"""

import logging
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import IO

from service.errors import LockstepError
from service.protocol.job import Message
from service.protocol.runner import JobResult, Lease, LeaseRequest
from service.runners import gpus
from service.runners.client import Abandoned, Attempt, Refused, Server
from service.runners.host import Host
from service.runners.job import Job
from service.runners.processes import POLL_SECONDS, Stop
from service.settings.runner import RunnerSettings

WAITING = b"--- Waiting for a Slurm allocation\n"
ALLOCATED = b"lockstep: allocated\n"
WIND_UP_SECONDS = 60  # for a one-job runner whose attempt is over to leave by itself
SPARE_MINUTES = 10  # beyond the job's timeout, for probes and uploads

logger = logging.getLogger(__name__)


class Handover(Message):
    lease: Lease
    settings: dict[str, object]


class Cluster:
    """One kind of node: the tags that it offers, and the options that ask Slurm for it."""

    def __init__(self, settings: RunnerSettings, options: str) -> None:
        if not shutil.which("srun"):
            raise LockstepError("Slurm's `srun` is not on PATH")
        try:
            self._options = shlex.split(options)
        except ValueError as error:
            raise LockstepError(f"the options for srun cannot be read: {error}") from None
        self.settings, self.slots = settings, settings.slurm_jobs
        self.gpus = 1 if settings.runner_gpus is None else settings.runner_gpus
        if self.gpus and "{gpus}" not in options:
            raise LockstepError(
                "the options for srun must ask for GPUs, as `--gres=gpu:{gpus}` does; "
                "for nodes without any, pass `--gpus 0`"
            )
        trial = [*self.srun(self.gpus), "--test-only", "true"]
        if (said := subprocess.run(trial, capture_output=True, text=True)).returncode:
            raise LockstepError(f"Slurm would not run a job: {said.stderr.strip()}")

    def srun(self, count: int, *defaults: str) -> list[str]:
        wanted = [option for option in self._options if count or "{gpus}" not in option]
        options = [option.replace("{gpus}", str(count)) for option in wanted]
        return ["srun", "--ntasks=1", "--chdir=/", *defaults, *options]

    def offer(self, reserved: int) -> LeaseRequest:
        return LeaseRequest(
            name=self.settings.runner_name,
            tags=[*self.settings.runner_tags, f"gpus={self.gpus}" if self.gpus else "cpu"],
            gpus=self.gpus,
            free_gpus=self.gpus,
            sandboxed=self.settings.sandboxed,
        )


class Allocation:
    def __init__(self, lease: Lease, cluster: Cluster, server: Server) -> None:
        self.lease, self.cluster = lease, cluster
        self.gpu_count = gpus.wanted(lease.spec, cluster.gpus)
        self.stop = Stop()
        self.attempt = Attempt(server, lease, self.stop)
        self._name = f"lockstep-{lease.build}-{lease.job}-{lease.attempt}"

    def run(self) -> None:
        logger.info("Submitting %s", self._name)
        with suppress(Abandoned, Refused), self.attempt.kept_alive():
            self.attempt.log(0, WAITING)
            if failure := self._run_in_slurm():
                logger.warning("%s: %s", self._name, failure)
                reason = self.stop.reason()
                ending, why = (
                    (reason.ending, str(reason)) if reason else ("infrastructure", failure)
                )
                self.attempt.finish(JobResult(ending=ending, message=why))

    def _run_in_slurm(self) -> str | None:
        """Why the one-job runner did not report, if it did not."""
        settings = self.cluster.settings.model_dump(mode="json", exclude={"runner_token"})
        handover = Handover(lease=self.lease, settings=settings | {"runner_gpus": self.gpu_count})
        minutes = math.ceil(self.lease.spec.timeout / 60) + SPARE_MINUTES
        srun = self.cluster.srun(self.gpu_count, f"--job-name={self._name}", f"--time={minutes}")
        with tempfile.TemporaryFile() as order, tempfile.TemporaryFile("a+b") as output:
            order.write(handover.model_dump_json().encode())
            order.seek(0)
            process = subprocess.Popen(
                [*srun, sys.executable, "-P", "-m", __name__],
                stdin=order,
                stdout=output,
                stderr=output,
                env={k: v for k, v in os.environ.items() if not _is_setting(k)},
                start_new_session=True,
            )
            self._supervise(process, output)
            said = " ".join(_read(output).decode(errors="replace").splitlines()[-3:])
        return f"the Slurm job ended early: {said[-1000:]}" if process.returncode else None

    def _supervise(self, process: subprocess.Popen[bytes], output: IO[bytes]) -> None:
        while process.poll() is None and not self.stop.reason():
            time.sleep(POLL_SECONDS)
        # Once it runs, it hears of a cancellation itself, and reports it with the log's end.
        reason = self.stop.reason()
        if reason and reason.ending == "cancelled" and ALLOCATED in _read(output):
            with suppress(subprocess.TimeoutExpired):
                process.wait(WIND_UP_SECONDS)
        process.terminate()
        process.wait()


def _is_setting(variable: str) -> bool:
    """The handover has those that a node needs. The server's folder is one to hide from jobs."""
    return variable.upper().startswith("LOCKSTEP_") and variable != "LOCKSTEP_DATA_DIR"


def _read(output: IO[bytes]) -> bytes:
    output.seek(0)
    return output.read()


def main() -> int:
    os.write(1, ALLOCATED)
    handover = Handover.model_validate_json(sys.stdin.buffer.read())
    try:
        host = Host(RunnerSettings.load(**handover.settings))
    except (LockstepError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    job = Job(handover.lease, host, Server(host.settings.url, ""), logged=len(WAITING))
    signal.signal(signal.SIGTERM, lambda *_: job.attempt.hand_back())  # pre-empted, or out of time
    job.run()
    return 0


if __name__ == "__main__":
    sys.exit(main())
