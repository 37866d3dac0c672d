"""Runs the application on a socket."""

import socket
from types import FrameType

import uvicorn
from fastapi import FastAPI

from service.errors import LockstepError

GRACE_SECONDS = 10  # for requests in hand, once the server has stopped listening
MAX_HEADER_BYTES = 64 * 1024  # with the URL


class Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.config.app.state.room.closing = True  # type: ignore[union-attr]
        super().handle_exit(sig, frame)


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """The socket, on which connections queue from now on, and its URL."""
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise LockstepError(f"cannot listen on {shown}:{port}: {error}") from None
    # Accepted connections inherit this. asyncio sets it only on sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{shown}:{listener.getsockname()[1]}"


def server(app: FastAPI) -> Server:
    settings = app.state.context.settings
    config = uvicorn.Config(
        app,
        loop="asyncio",  # left to itself, uvicorn picks by what else is installed
        http="h11",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=2048,
        timeout_keep_alive=75,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=GRACE_SECONDS,
        forwarded_allow_ips=settings.trusted_proxies,
        h11_max_incomplete_event_size=MAX_HEADER_BYTES,
    )
    return Server(config)
