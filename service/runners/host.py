"""The machine that a runner offers: its GPUs, tags, sandbox and health."""

import os
import platform
import shutil
import site
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from service.errors import LockstepError
from service.pipeline.tags import normal
from service.protocol.runner import LeaseRequest
from service.runners import environment, gpus, layout, probe, variables
from service.runners.cache import Cache
from service.runners.gpus import Gpu
from service.runners.processes import (
    Access,
    MachineFault,
    Sandbox,
    Shell,
    Stop,
    Stopped,
    unsandboxed,
)
from service.runners.sandbox import Bubblewrap, Container
from service.settings.runner import RunnerSettings
from service.settings.server import ServerSettings

OTHER_VENDORS = {"rocm", "metal", "opencl", "oneapi"}
PROBE_SECONDS = 120
LEAST_FREE_BYTES = 64 * 2**20
# The files that tell package managers where to download from. A job has a home of its own.
SITE_CONFIGURATION = ("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml")
USER_CONFIGURATION = {
    "PIP_CONFIG_FILE": ("~/.config/pip/pip.conf", "~/.pip/pip.conf"),
    "UV_CONFIG_FILE": ("~/.config/uv/uv.toml",),
}


@dataclass(frozen=True)
class View:
    """What jobs of one trust level see of the host."""

    variables: dict[str, str]
    sandbox: Sandbox
    credentials: list[str]  # in its variables and files, to be masked


class Host:
    def __init__(self, settings: RunnerSettings) -> None:
        self.settings = settings
        self.cache = Cache.open(settings)
        self.locks = gpus.Locks(settings.lock_dir)
        given = set(map(normal, settings.runner_tags))
        self.gpus = gpus.offered(settings.runner_gpus, expected=bool(given & OTHER_VENDORS))
        self.tags = sorted(
            given | gpus.tags(self.gpus) | {sys.platform, platform.machine().lower()}
        )
        self.slots = max(1, len(self.gpus))
        data_dir = ServerSettings.load().data_dir
        private = [self.cache.root, data_dir, settings.runner_token_file, Path("/usr/local/etc")]
        self.private = [path.expanduser().resolve() for path in private if path]
        self._faults: dict[Gpu | None, str] = {}
        self.views = self._working_views()
        self._probe_free([None, *self.gpus])  # a card that is busy now is probed before its job

    def _view(self, trusted: bool, import_path: list[Path]) -> View:
        env, files = self._variables(trusted)
        configuration = {str(path): path.read_text(errors="replace") for path in files}
        settings = [v for k, v in (env | configuration).items() if k not in ("PATH", "PYTHONPATH")]
        readable = layout.narrow([*layout.python(import_path), *layout.named_in(settings), *files])
        readable += [Path(path).expanduser().absolute() for path in self.settings.sandbox_paths]
        sandbox: Sandbox
        match self.settings.sandbox.strip().lower():
            case "none":
                sandbox = unsandboxed
            case "bubblewrap" | "bwrap":
                readable += layout.narrow(layout.programs(env.get("PATH", os.defpath)))
                sandbox = Bubblewrap(readable, self.private)
            case _:
                sandbox = Container(self.settings.sandbox, readable, self.private)
        found = variables.credentials(env | configuration)
        return View(env, sandbox, found)

    def _variables(self, trusted: bool) -> tuple[dict[str, str], list[Path]]:
        env = variables.inherited(self.settings.pass_env)
        env = {k: v for k, v in env.items() if not variables.matches(k, variables.NOT_OF_THE_BUILD)}
        if site.ENABLE_USER_SITE:
            env["PYTHONUSERBASE"] = site.getuserbase()

        def usable(paths: Sequence[str]) -> list[Path]:
            found = [Path(path).expanduser() for path in paths]
            found = [path for path in found if os.access(path, os.R_OK) and path.is_file()]
            return [path for path in found if trusted or not variables.holds_credentials(path)]

        files = usable(SITE_CONFIGURATION)
        for name, defaults in USER_CONFIGURATION.items():
            for path in usable([env.pop(name)] if name in env else defaults)[:1]:
                env[name] = str(path)
                files.append(path)
        return env if trusted else variables.without_credentials(env), files

    def _working_views(self) -> dict[bool, View]:
        """By whether a job is trusted. Fails where no job could run at all."""
        try:
            import_path = environment.host_software(variables.inherited([])).path
            views = {trusted: self._view(trusted, import_path) for trusted in (True, False)}
            shell = Shell(len, views[True].sandbox, Stop(PROBE_SECONDS))
            environment.software(Path(sys.executable), views[True].variables, [], shell)
        except (LockstepError, OSError) as error:
            raise LockstepError(
                f"{error}\nJobs need a sandbox: bubblewrap, or a container command in --sandbox. "
                "`--sandbox none` goes without, and takes trusted work only."
            ) from None
        return views

    def offer(self, reserved: int) -> LeaseRequest:
        """Probes again whatever was faulty. `reserved` GPUs are promised to jobs in set-up too."""
        if self._disk_is_full():
            self._record(None)
        if None in self._faults:
            self.cache.trim()
        self._probe_free(list(self._faults))
        return LeaseRequest(
            name=self.settings.runner_name,
            tags=self.tags,
            gpus=len(self.gpus),
            free_gpus=max(0, min(len(self.gpus) - reserved, len(self.locks.free(self.gpus)))),
            sandboxed=self.settings.sandboxed,
            fault=next(iter(self._faults.copy().values()), None),
        )

    def _probe_free(self, parts: Sequence[Gpu | None]) -> None:
        """Leaves alone any card that a job may be timing."""
        for part in parts:
            with self.locks.trying(part) if part else nullcontext(True) as free:
                if free:
                    self._record(part)

    def check(self, held: Sequence[Gpu]) -> None:
        for part in [None, *held]:
            if fault := self._record(part):
                raise MachineFault(fault)

    def _record(self, part: Gpu | None) -> str | None:
        if fault := self._examine(part):
            self._faults[part] = fault
        else:
            self._faults.pop(part, None)
        return fault

    def _disk_is_full(self) -> bool:
        return shutil.disk_usage(self.cache.root).free < LEAST_FREE_BYTES

    def _examine(self, gpu: Gpu | None) -> str | None:
        """A GPU's fault, or for None the rest of the machine's."""
        if not gpu and self._disk_is_full():
            return f"the disk that holds {self.cache.root} is full"
        if self.settings.runner_probe and (gpu or not self.gpus):
            return self._probe(["/bin/sh", "-ec", self.settings.runner_probe], gpu, unsandboxed)
        if not gpu or not gpu.card:
            return None
        command = [sys.executable, "-I", "-S", probe.__file__]
        # The driver makes this device on first use, which it cannot do from inside a sandbox.
        if self.settings.sandboxed and not Path("/dev/nvidia-uvm").exists():
            self._probe(command, gpu, unsandboxed)
        return self._probe(command, gpu, self.views[True].sandbox)

    def _probe(self, command: list[str], gpu: Gpu | None, sandbox: Sandbox) -> str | None:
        held = [gpu] if gpu else []
        env = variables.inherited([*self.settings.pass_env, "HOME"]) | gpus.selecting(held)
        subject = f"GPU {gpu.id}" if gpu else "the runner"
        try:
            shell = Shell(len, sandbox, Stop(PROBE_SECONDS))
            finished = shell.run(command, Path("/"), env, gpus.passed_through(held, Access()))
        except Stopped:
            return f"{subject} did not answer its probe in {PROBE_SECONDS} s"
        except MachineFault as error:
            return str(error)
        said = finished.tail.strip()[-500:] or f"exit status {finished.status}"
        return f"{subject} failed its probe: {said}" if finished.status else None
