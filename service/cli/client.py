"""The server's API, for commands that talk to one."""

import argparse
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from service.errors import LockstepError
from service.protocol.http import DEFAULT_URL, Unreachable, is_passing

if TYPE_CHECKING:
    import httpx

TIMEOUT = 600  # a first fetch of a large repository may come before the answer


def add_server_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help=f"the server (default: LOCKSTEP_URL, or {DEFAULT_URL})")
    parser.add_argument("--token", help="from `lockstep token create` (default: LOCKSTEP_TOKEN)")


class Client:
    def __init__(self, arguments: argparse.Namespace) -> None:
        import httpx

        self.url = (arguments.url or os.environ.get("LOCKSTEP_URL") or DEFAULT_URL).rstrip("/")
        token = (arguments.token or os.environ.get("LOCKSTEP_TOKEN") or "").strip()
        if not self.url.lower().startswith(("http://", "https://")):
            raise LockstepError(f"the server's address must look like {DEFAULT_URL}")
        if not (token.isascii() and token.isprintable()):
            raise LockstepError("the token holds characters that none has")
        self.http = httpx.Client(
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx.Timeout(TIMEOUT, connect=10),
        )

    def send(self, method: str, path: str, **options: Any) -> "httpx.Response":
        import httpx

        try:
            response = self.http.request(method, self.url + path, **options)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise Unreachable(f"cannot reach the server at {self.url}: {error}") from None
        if response.is_success:
            return response
        ours = response.headers.get("content-type") == "application/json"
        problem = response.json().get("detail") if ours else None
        kind = Unreachable if is_passing(response.status_code) else LockstepError
        raise kind(problem or f"{self.url} answered {response.status_code}")

    def items(self, path: str | None) -> Iterator[Any]:
        """Those of every page."""
        while path:
            page = self.send("GET", path).json()
            yield from page["items"]
            path = page["next"]
