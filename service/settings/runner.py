"""Settings of a machine that runs jobs."""

import os
import re
import socket
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, ByteSize, Field, SecretStr
from pydantic_settings import NoDecode

from service.errors import LockstepError
from service.settings.base import LogSettings, Settings


def _split(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep"


Words = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class HostSettings(Settings):
    """What a runner shares with `bench`, `doctor` and `bisect`."""

    cache_dir: Path = Field(
        default_factory=_default_cache_dir,
        description="Holds git mirrors, compiler and kernel caches, built sides and running jobs. "
        "Default: `~/.cache/lockstep`.",
    )
    cache_size: ByteSize = Field(
        default=ByteSize(20 * 10**9),
        description="The cache's disk budget, in bytes or as in `20GB`. Past it, what was used "
        "longest ago is removed.",
    )
    lock_dir: Path = Field(
        default=Path("/tmp/lockstep-gpus"),
        description="Holds a lock for each GPU. Must be the same for every user of the host.",
    )
    pass_env: Words = Field(
        default=[],
        description="More of this process's variables that jobs get: names or patterns such as "
        "`NCCL_*`, with commas between.",
    )
    quiet_wait: float = Field(
        default=120,
        ge=0,
        description="Seconds that a runner's benchmark job waits for other programs' load to "
        "leave its GPU. It is then measured anyway, and the report names the load.",
    )


class RunnerSettings(HostSettings, LogSettings):
    url: str = Field(
        default="http://127.0.0.1:8000",
        pattern=r"^(?i:https?)://\S+$",
        description="The server's address.",
    )
    runner_token: SecretStr | None = Field(
        default=None, description="A token with the runner scope, from `lockstep token create`."
    )
    runner_token_file: Path | None = Field(
        default=None, description="A file that holds the runner's token. Jobs cannot see it."
    )
    runner_name: str = Field(
        default_factory=socket.gethostname,
        min_length=1,
        max_length=200,
        description="The runner's name on the server. Default: the host's name.",
    )
    runner_tags: Words = Field(
        default=[], description="Tags to offer beside the detected ones, with commas between."
    )
    runner_gpus: int | None = Field(
        default=None,
        ge=0,
        description="How many GPUs to use. Default: every NVIDIA card that is visible. Set it for "
        "other vendors' cards, which are not detected.",
    )
    runner_probe: str | None = Field(
        default=None,
        description="A shell command that fails when the GPU is faulty. Default: on NVIDIA cards, "
        "a round trip through each one's memory.",
    )
    sandbox: str = Field(
        default="bubblewrap",
        description="`bubblewrap`, `none`, or a container command with `{mounts}` in it. "
        "With `none`, the runner takes no untrusted work.",
    )
    sandbox_paths: Words = Field(
        default=[],
        description="More files and folders that sandboxed jobs may read, with commas between.",
    )
    slurm: str | None = Field(
        default=None,
        description="Options for `srun`, such as `--partition=gpu --gres=gpu:{gpus}`. "
        "With them, each job runs in a Slurm allocation and none on this machine.",
    )
    slurm_jobs: int = Field(
        default=4, ge=1, description="How many jobs may wait or run in Slurm at once."
    )

    @property
    def sandboxed(self) -> bool:
        return self.sandbox.strip().lower() != "none"

    def token(self) -> str:
        if self.runner_token_file:
            token = self.runner_token_file.expanduser().read_text("utf-8-sig", "replace").strip()
        else:
            token = self.runner_token.get_secret_value().strip() if self.runner_token else ""
        if not token:
            raise LockstepError(
                "the runner has no token: make one with `lockstep token create`, and put it in "
                "LOCKSTEP_RUNNER_TOKEN or in a file that --token-file names"
            )
        if not re.fullmatch(r"[!-~]+", token):
            raise LockstepError("the runner's token must be one word of plain ASCII, and alone")
        return token
