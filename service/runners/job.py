"""The life of one leased job: check out, set up, take GPUs, run, upload, clean up, report."""

import logging
import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import service
from service.analysis.environment import Environment
from service.errors import LockstepError
from service.formats import lockstep as result_file
from service.protocol.job import BUILTIN
from service.protocol.measure import MACHINES_FAULT, MeasureRequest, Side
from service.protocol.runner import MAX_FILE_BYTES, Ending, JobResult, Lease, Source
from service.runners import environment, gpus, uploads
from service.runners.client import Abandoned, Attempt, Refused, Server
from service.runners.gpus import Gpu
from service.runners.host import Host
from service.runners.logs import Log
from service.runners.masking import masked
from service.runners.processes import Access, Finished, MachineFault, Shell, Stop, Stopped
from service.runners.sides import DOWNSTREAM, SOURCE, SetupFailed, Workshop
from service.runners.sources import Sources, scope

DESCRIBE_SECONDS = 60
MESSAGE_CHARACTERS = 3000

logger = logging.getLogger(__name__)


class Job:
    def __init__(self, lease: Lease, host: Host, server: Server, logged: int = 0) -> None:
        self.lease, self.spec, self.host, self.server = lease, lease.spec, host, server
        self.stop = Stop(lease.spec.timeout)
        self.attempt = Attempt(server, lease, self.stop)
        self.gpu_count = gpus.wanted(self.spec, len(host.gpus))
        self._logged = logged  # bytes that a launcher has already sent
        self.secrets = [*lease.secrets.values(), lease.token, lease.clone_token or ""]
        self.secrets += host.views[True].credentials

    def __str__(self) -> str:
        return f"{self.lease.head.repository} build {self.lease.build}, {self.spec.label!r}"

    def run(self) -> None:
        """Every ending comes through here. The result goes last, since it invites more work."""
        logger.info("Started %s", self)
        try:
            with self.attempt.kept_alive():
                with Log(self.attempt.log, self.secrets, self._logged) as log:
                    result = self._outcome(log)
                    log.write(f"--- {result.message or 'The job passed'}\n".encode())
                self._report(result)
            logger.info("Finished %s: %s", self, result.ending)
        except (Abandoned, Refused) as error:
            logger.warning("Gave up %s: %s", self, error)
        self.host.cache.trim()

    def _report(self, result: JobResult) -> None:
        try:
            self.attempt.finish(result)
        except Refused as error:
            self.attempt.finish(self._result("failed", f"the result was not accepted: {error}"))

    def _outcome(self, log: Log) -> JobResult:
        try:
            with ExitStack() as stack:
                return self._work(log, stack)
        except Abandoned:
            raise
        except Stopped as error:
            return self._result(error.ending, str(error))
        except SetupFailed as error:
            return self._result("setup_failed", str(error), exit_status=error.status)
        except (MachineFault, OSError) as error:
            return self._result("infrastructure", str(error))
        except LockstepError as error:
            return self._result("setup_failed", str(error))
        except Exception as error:
            logger.exception("Failed to run %s", self)
            return self._result("infrastructure", f"the runner failed: {error!r}")

    def _work(self, log: Log, stack: ExitStack) -> JobResult:
        among = self._suitable_gpus()
        workshop, head, base = self._prepare(log, stack)
        with self.host.locks.hold(among, self.gpu_count, workshop.shell) as held:
            self.host.check(held)
            access = gpus.passed_through(held, workshop.access(filter(None, (head, base))))
            given = self._facts() | gpus.selecting(held)
            head, base = head.given(given), base and base.given(given)
            try:
                if self.spec.kind == "command":
                    result = self._command(workshop.shell, head, access)
                else:
                    result = self._measure(workshop, head, base, held, access)
            except Stopped as error:
                if error.ending != "timed_out":
                    raise
                result = self._result("timed_out", str(error))
            if _went_wrong(result):
                self.host.check(held)  # a faulty GPU must not read as a failed test
        found = result.environment or self._describe(workshop, head, held)
        problems = uploads.upload_files(head.root, self.spec, self.attempt, self.secrets)
        if self.stop.requested and _went_wrong(result):
            raise self.stop.requested  # the signal may have reached the job's processes first
        message = self._safe("; ".join(filter(None, [result.message, *problems])))
        return result.model_copy(update={"environment": found, "message": message})

    def _suitable_gpus(self) -> list[Gpu]:
        """Refuses what the server should not have sent here."""
        if not self.lease.trusted and not self.host.settings.sandboxed:
            raise MachineFault("this runner has no sandbox, and takes no untrusted work")
        among = gpus.matching(self.host.gpus, self.spec.tags)
        if self.gpu_count > len(among):
            raise MachineFault(f"the job needs {self.gpu_count} GPUs; this runner has {len(among)}")
        if self.spec.kind != "command" and self._backend == "cuda" and not self.gpu_count:
            raise MachineFault("the job is to be timed on a GPU, and this runner gave it none")
        return among

    def _prepare(self, log: Log, stack: ExitStack) -> tuple[Workshop, Side, Side | None]:
        lease, host, view = self.lease, self.host, self.host.views[self.lease.trusted]
        shell = Shell(log.write, view.sandbox, self.stop)
        sources = Sources(lease, self.server.url, self.attempt, host, stack, shell)
        workshop = Workshop(
            host.cache,
            stack,
            shell,
            self.spec,
            host=view.variables | gpus.selecting([]),
            scope=scope(self.server.url, lease),
            secrets=lease.secrets if lease.trusted else {},
            pins=lease.pins,
            fresh=lease.fresh,
            readable=sources.borrowed,
            needs_base=False,
        )

        def checkout(source: Source, folder: Path) -> None:
            sources.check_out(source, folder / SOURCE)
            if lease.downstream:
                sources.check_out(lease.downstream, folder / DOWNSTREAM)

        base = partial(checkout, lease.base) if lease.base and self.spec.kind != "command" else None
        try:
            return workshop, *workshop.build(partial(checkout, lease.head), base)
        except LockstepError:
            host.check([])  # a full disk is not the commit's fault
            raise

    def _command(self, shell: Shell, head: Side, access: Access) -> JobResult:
        shell.say("Running")
        status = shell.script(self.spec.run or "", head.root, head.env, access).status
        if status:
            return self._result("failed", f"the command exited with status {status}", status)
        return JobResult(ending="passed", exit_status=0)

    def _measure(
        self, workshop: Workshop, head: Side, base: Side | None, held: list[Gpu], access: Access
    ) -> JobResult:
        gpus.wait_for_quiet(held, self.host.settings.quiet_wait, workshop.shell)
        gpu = held[0].id if held else None
        kept = [p for p in self.spec.base_benchmarks if p == BUILTIN or (head.root / p).exists()]
        request = MeasureRequest(
            spec=self.spec.model_copy(update={"benchmarks": [*self.spec.benchmarks, *kept]}),
            backend=self._backend,
            head=head,
            base=base,
            gpu=gpu,
            keyword=self.spec.keyword,
        )
        (folder := workshop.scratch / "measure").mkdir()
        (folder / "request.json").write_text(request.model_dump_json())
        import_path = [Path(service.__path__[0]).parent, *workshop.host_software.path]
        env = {**workshop.host, **gpus.selecting(held), "HOME": head.env["HOME"]}
        env["PYTHONPATH"] = os.pathsep.join(map(str, import_path[1:] + import_path[:1]))
        command = [sys.executable, "-P", "-m", "service.runners.measure"]
        workshop.shell.say("Measuring")
        finished = workshop.shell.run(
            [*command, folder / "request.json", folder / "result.json"],
            folder,
            env,
            replace(access, writable=[*access.writable, folder]),
        )
        result = self._measured(finished, uploads.inside(folder, "result.json"))
        said = [result.message]
        if workshop.base_fault:
            said.append(f"{workshop.base_fault}, so the head was timed alone")
        if gone := [path for path in self.spec.base_benchmarks if path not in kept]:
            said.append(f"the base's benchmarks in {', '.join(gone)} are gone, and were not timed")
        return result.model_copy(update={"message": "; ".join(filter(None, said))})

    def _measured(self, finished: Finished, path: Path | None) -> JobResult:
        if finished.status or not path or path.stat().st_size > MAX_FILE_BYTES:
            ending: Ending = "infrastructure" if finished.status == MACHINES_FAULT else "failed"
            why = masked(finished.tail, self.secrets).strip().splitlines()[-5:]
            return self._result(
                ending, "\n".join(why)[-1500:] or "nothing was measured", finished.status
            )
        try:
            measurement = result_file.read(path.read_bytes())
        except LockstepError as error:
            return self._result("failed", str(error))
        for row in measurement.benchmarks:
            row.name, row.reason = masked(row.name, self.secrets), masked(row.reason, self.secrets)
        return JobResult(
            ending="passed", exit_status=0, environment=measurement.head, measurement=measurement
        )

    def _describe(self, workshop: Workshop, head: Side, held: list[Gpu]) -> Environment | None:
        """After the command, since that is when many projects install their packages."""
        try:
            found = workshop.software(head, Stop(DESCRIBE_SECONDS))
        except LockstepError as error:
            workshop.shell.say(f"The environment was not recorded: {error}")
            return None
        backend = "cpu" if not held else "cuda" if "cuda" in self.host.tags else "gpu"
        return environment.on_device(found, backend, held[0].id if held else None)

    @property
    def _backend(self) -> Literal["cuda", "cpu"]:
        return self.spec.backend or (
            "cuda" if self.gpu_count or "cuda" in self.spec.tags else "cpu"
        )

    def _facts(self) -> dict[str, str]:
        """Set-up does not get these: what it builds serves every commit with the same files."""
        lease = self.lease
        return {
            "LOCKSTEP_REPOSITORY": lease.head.repository,
            "LOCKSTEP_COMMIT": lease.head.commit,
            "LOCKSTEP_BRANCH": lease.branch,
            "LOCKSTEP_PULL_REQUEST": str(lease.pull_request or ""),
            "LOCKSTEP_BUILD": str(lease.build),
            "LOCKSTEP_JOB": self.spec.label,
        }

    def _result(self, ending: Ending, message: str, exit_status: int | None = None) -> JobResult:
        return JobResult(ending=ending, message=self._safe(message), exit_status=exit_status)

    def _safe(self, message: str) -> str:
        return masked(message, self.secrets)[:MESSAGE_CHARACTERS]


def _went_wrong(result: JobResult) -> bool:
    rows = result.measurement.benchmarks if result.measurement else []
    return result.ending != "passed" or any(row.outcome == "broken" for row in rows)
