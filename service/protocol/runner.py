"""What a runner and the server say to each other.

With the runner's token, as `Authorization: Bearer`:
    POST /api/runner/lease      LeaseRequest -> Lease, or 204 after `wait` seconds with no work

With the lease's token, which reaches that one attempt alone:
    POST /api/attempt/heartbeat                       -> Heartbeat
    PUT  /api/attempt/log?offset=N                    bytes of the log from N on
    PUT  /api/attempt/files?kind=FileKind&path=PATH   one file's bytes
    POST /api/attempt/result                          JobResult
    git fetch from Source.url

Every request is safe to repeat. A superseded or expired attempt gets 409, and must stop.
"""

from typing import Literal

from pydantic import Field

from service.analysis.environment import Environment
from service.analysis.measurement import Measurement
from service.protocol.job import JobSpec, Message

MAX_LOG_BYTES = 64 * 2**20
MAX_FILE_BYTES = 512 * 2**20

FileKind = Literal["artifact", "junit", "coverage"]
Ending = Literal[
    "passed",  # for a measurement: it was taken, whatever its verdicts
    "failed",
    "setup_failed",  # for a downstream job: it would not install
    "timed_out",
    "cancelled",
    "infrastructure",  # the runner's fault, not the commit's: retried elsewhere
]


class LeaseRequest(Message):
    name: str = Field(min_length=1, max_length=200)  # stable across restarts
    tags: list[str] = []
    gpus: int = 0  # on the host
    free_gpus: int = 0
    sandboxed: bool = False  # if not, it gets no untrusted work
    fault: str | None = None  # why its probe failed; it then gets no work
    wait: float = Field(default=0, ge=0, le=60)


class Source(Message):
    """A commit, and where to fetch it with the lease's token."""

    repository: str  # OWNER/REPO
    url: str  # git's HTTP protocol; relative to the server's address
    origin: str  # where users clone from, which relative submodule URLs start at
    commit: str


class Lease(Message):
    token: str
    build: int
    job: int
    attempt: int
    spec: JobSpec
    head: Source
    base: Source | None = None  # for a measurement that has a base
    downstream: Source | None = None
    branch: str = ""
    pull_request: int | None = None
    trusted: bool = False
    secrets: dict[str, str] = {}
    clone_token: str | None = None  # read-only and short-lived, for private submodules
    pins: dict[str, str] = {}  # Python distributions that set-up must resolve to these versions
    fresh: bool = False  # resolve dependencies anew instead of reusing a built side
    heartbeat_seconds: float = 5


class Heartbeat(Message):
    cancel: bool = False


class JobResult(Message):
    ending: Ending
    exit_status: int | None = None
    message: str = Field(default="", max_length=4000)
    environment: Environment | None = None
    measurement: Measurement | None = None
