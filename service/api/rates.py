"""The request rate: each caller has a minute's allowance, which refills evenly."""

import ipaddress
import math
import threading
import time
from collections import OrderedDict
from contextlib import suppress

from fastapi import HTTPException, Request

from service.store.tokens import Scope, Token

MINUTE = 60
MOST_CALLERS = 10_000  # past it, the one that has been quiet longest is forgotten


class Rates:
    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._left = OrderedDict[str, tuple[float, float]]()  # requests, and as of when
        self._lock = threading.Lock()

    def take(self, caller: str, now: float) -> float:
        """0 if the request may go ahead; otherwise the seconds until one may."""
        if not self.per_minute:
            return 0
        per_second = self.per_minute / MINUTE
        with self._lock:
            left, then = self._left.pop(caller, (self.per_minute, now))
            left = min(self.per_minute, left + max(0, now - then) * per_second)
            self._left[caller] = left - 1 if left >= 1 else left, now
            if len(self._left) > MOST_CALLERS:
                self._left.popitem(last=False)
        return max(0, 1 - left) / per_second


def spend(request: Request, token: Token | None = None) -> None:
    """Counts the request against its token or, without a valid one, its address."""
    if token:
        request.state.caller = token.name
        if token.scope == Scope.RUNNER:  # any number of runners may share one
            return
        caller = f"token {token.id}" if token.id else f"login {token.name}"
    else:
        caller = network(request.client.host if request.client else "")
    rates: Rates = request.app.state.rates
    if wait := math.ceil(rates.take(caller, time.monotonic())):
        whose = "token" if token else "address, without a valid token"
        problem = f"over the limit of {rates.per_minute:,} requests a minute for one {whose}"
        raise HTTPException(429, f"{problem}; try again in {wait} s", {"Retry-After": str(wait)})


def network(host: str) -> str:
    """One IPv6 machine has a whole /64 to pick addresses from."""
    with suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
    return host[:100]
