"""The runner's end of `service.protocol.runner`."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import httpx
from pydantic import ValidationError

from service.errors import LockstepError
from service.protocol.http import Unreachable, is_passing
from service.protocol.runner import FileKind, Heartbeat, JobResult, Lease, LeaseRequest
from service.runners.processes import Stop

TIMEOUT_SECONDS = 90  # above the longest poll
PARTING_SECONDS = 10
PATIENCE_SECONDS = 3600  # for a server that is down, before a job's results are given up
LONGEST_PAUSE = 3
NO_LONGER_OURS = {401, 403, 404, 409, 410}
JSON = {"Content-Type": "application/json"}

logger = logging.getLogger(__name__)
Body = Callable[[], bytes | Iterable[bytes]]  # made anew for each try


class Refused(LockstepError):
    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        super().__init__(f"the server answered {_said(response)}")


class Abandoned(LockstepError):
    """Nothing more can be reported for this attempt."""


def _said(response: httpx.Response) -> str:
    return f"{response.status_code}: {response.text[:500].strip()}"


def pauses() -> Iterator[float]:
    pause = 0.1
    while True:
        yield pause
        pause = min(pause * 2, LONGEST_PAUSE)


class Server:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        self._token = token
        self._http = httpx.Client(timeout=httpx.Timeout(TIMEOUT_SECONDS, connect=10))

    def lease(self, request: LeaseRequest) -> Lease | None:
        response = self.send("POST", "/api/runner/lease", request.model_dump_json().encode())
        if response.status_code == httpx.codes.NO_CONTENT:
            return None
        try:
            return Lease.model_validate_json(response.content)
        except ValidationError:
            raise LockstepError(f"{self.url} is not a Lockstep server of this version") from None

    def send(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] = b"",
        params: Mapping[str, str | int] | None = None,
        token: str | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token or self._token}"}
        try:
            response = self._http.request(
                method,
                self.url + path,
                content=body,
                params=params,
                headers=headers | (JSON if method == "POST" else {}),
                timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            )
        except httpx.RequestError as error:
            raise Unreachable(f"cannot reach {self.url}: {error!r}") from None
        if is_passing(response.status_code):
            raise Unreachable(f"{self.url} answered {_said(response)}")
        if not response.is_success:
            raise Refused(response)
        return response


class Attempt:
    """Reports on one lease. Every request is safe to repeat, and is until it is answered."""

    def __init__(self, server: Server, lease: Lease, stop: Stop) -> None:
        self._server, self._lease, self._stop = server, lease, stop
        self._abandoned = threading.Event()
        self._give_up_at = float("inf")

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        done, interval = threading.Event(), self._lease.heartbeat_seconds

        def beat() -> None:
            while not done.wait(interval):
                with suppress(LockstepError, ValidationError):
                    response = self._once("POST", "heartbeat", timeout=max(2 * interval, 5))
                    if Heartbeat.model_validate_json(response.content).cancel:
                        self._stop.request("cancelled", "the job was cancelled")

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def hand_back(self) -> None:
        """The runner is leaving, and will wait only briefly for the server."""
        self._stop.request("infrastructure", "the runner was stopped")
        self._give_up_at = min(self._give_up_at, time.monotonic() + PARTING_SECONDS)

    def wait_for_server(self) -> None:
        self._retried("POST", "heartbeat", bytes)

    def log(self, offset: int, data: bytes) -> None:
        self._retried("PUT", "log", lambda: data, {"offset": offset})

    def upload(self, kind: FileKind, path: str, body: Body) -> None:
        self._retried("PUT", "files", body, {"kind": kind, "path": path})

    def finish(self, result: JobResult) -> None:
        self._retried("POST", "result", result.model_dump_json().encode)

    def _retried(
        self, method: str, name: str, body: Body, params: Mapping[str, str | int] | None = None
    ) -> None:
        patience = time.monotonic() + PATIENCE_SECONDS
        for tries, pause in enumerate(pauses()):
            try:
                self._once(method, name, body(), params)
                return
            except Unreachable as error:
                if time.monotonic() > min(patience, self._give_up_at):
                    raise self._abandon(str(error)) from None
                if not tries:
                    logger.warning("%s; trying again", error)
                self._abandoned.wait(pause)

    def _once(
        self,
        method: str,
        name: str,
        body: bytes | Iterable[bytes] = b"",
        params: Mapping[str, str | int] | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> httpx.Response:
        if self._abandoned.is_set():
            raise Abandoned("the server no longer wants this attempt, or cannot be reached")
        try:
            path, token = f"/api/attempt/{name}", self._lease.token
            return self._server.send(method, path, body, params, token, timeout)
        except Refused as error:
            if error.status in NO_LONGER_OURS:
                raise self._abandon(str(error)) from None
            raise

    def _abandon(self, why: str) -> Abandoned:
        self._abandoned.set()
        self._stop.request("cancelled", why)
        return Abandoned(why)
