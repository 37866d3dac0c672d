"""Gives each request an id, a line in the log and a count in the metrics."""

import asyncio
import logging
import secrets
import time

from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service import logs
from service.api.metrics import Metrics

# Asked for every few seconds, so logged at the debug level unless they fail.
ROUTINE = {
    "/api/attempt/heartbeat",
    "/api/attempt/log",
    "/api/jobs/{job_id}/log",
    "/api/runner/lease",
    "/health",
    "/metrics",
    "/ready",
    "/static/{name}",
}
METHODS = {"GET", "HEAD", "POST", "PUT"}


class Observed:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started, status, id = time.perf_counter(), 0, secrets.token_hex(8)
        logs.request_id.set(id)
        state = scope.setdefault("state", {})

        async def noting(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", id.encode())]
            await send(message)

        async def refuse(code: int, detail: str) -> None:
            state["detail"] = detail
            if not status:  # otherwise the reply is cut short, which its reader can tell
                await JSONResponse({"detail": detail}, code)(scope, receive, noting)

        fault = None
        try:
            await self.app(scope, receive, noting)
        except asyncio.CancelledError:
            await refuse(503, "this server shut down before the request had ended")
        except Exception as error:  # noqa: BLE001 - logged below, with the request's id
            fault = error
            await refuse(500, f"Lockstep has a fault; the server's log has it under {id}")
        self._record(scope, status, time.perf_counter() - started, fault)

    def _record(self, scope: Scope, status: int, seconds: float, fault: Exception | None) -> None:
        # Labels come from a fixed set, or any caller could add series without end.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in METHODS else "other"
        self.metrics.requests.labels(method, route, status).inc()
        self.metrics.durations.labels(route).observe(seconds)
        level = logging.WARNING if status >= 500 else logging.INFO
        if status < 400 and route in ROUTINE:
            level = logging.DEBUG
        logs.event(
            "request",
            logging.ERROR if fault else level,
            fault,
            method=scope["method"],
            path=scope["path"][:1000],  # never the query, which can hold a sign-in's code
            status=status,
            seconds=round(seconds, 4),
            address=scope["client"] and scope["client"][0],
            **{name: scope["state"].get(name) for name in ("caller", "job", "detail")},
        )
