"""Requests to GitHub's REST API, with every failure sorted into Unavailable or Refused."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, Protocol, TypeVar

import httpx
from pydantic import BaseModel, RootModel, ValidationError

from service.github.errors import Refused, Unavailable
from service.github.payloads import explain

GITHUB_COM = "https://api.github.com"
HEADERS = {
    "Accept": "application/vnd.github+json",
    "Content-Type": "application/json",
    "X-GitHub-Api-Version": "2022-11-28",
    "User-Agent": "lockstep-ci",
}
PAGE_SIZE = 100
MAX_REDIRECTS = 3
# Seconds before the first retry, and before the latest; each failure in a row doubles the wait.
OUTAGE_WAIT = (1, 120)
RATE_LIMIT_WAIT = (60, 900)

Reply = TypeVar("Reply", bound=BaseModel)


class Credential(Protocol):
    def token(self) -> str | None: ...

    def renew(self) -> bool:
        """Forgets a token that GitHub refused, and says whether a new one can be had."""


class Fixed:
    """A token that someone else made, or none."""

    def __init__(self, token: str | None) -> None:
        self._token = token

    def token(self) -> str | None:
        return self._token

    def renew(self) -> bool:
        return False


class Rest:
    """The API below one URL, as one caller. It never waits: the caller's loop does."""

    def __init__(self, http: httpx.Client, url: str, credential: Credential) -> None:
        self.http = http
        self.url = url
        self.credential = credential
        self._failures = 0  # in a row
        self._writing = False  # the last write failed, so reads that work prove nothing
        self._limit: Unavailable | None = None

    def get(self, shape: type[Reply], path: str, **query: Any) -> Reply:
        return self.read(shape, self.request("GET", path, query=query))

    def send(self, shape: type[Reply], method: str, path: str, body: Any = None) -> Reply:
        return self.read(shape, self.request(method, path, body))

    def pages(self, shape: type[Reply], path: str, **query: Any) -> Iterator[Reply]:
        response = self.request("GET", path, query={"per_page": PAGE_SIZE, **query})
        yield self.read(shape, response)
        while link := response.links.get("next"):
            response = self._exchange("GET", self._follow(response, link["url"]))
            yield self.read(shape, response)

    def items(self, shape: type[Reply], path: str, **query: Any) -> Iterator[Reply]:
        for page in self.pages(list_of(shape), path, **query):
            yield from page.root

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
    ) -> httpx.Response:
        return self._exchange(method, httpx.URL(self.url + path, params=query), body, headers)

    def read(self, shape: type[Reply], response: httpx.Response) -> Reply:
        try:
            return shape.model_validate_json(response.content)
        except ValidationError as error:  # a proxy's or a maintenance page, as a rule
            problem = f"the reply to {_describe(response.request)} is not GitHub's"
            raise self._unavailable(f"{problem}: {explain(error)}", OUTAGE_WAIT) from None

    def _exchange(
        self, method: str, url: httpx.URL, body: Any = None, headers: dict[str, str] | None = None
    ) -> httpx.Response:
        # GitHub may ban a caller that keeps asking while it is limited.
        if (limit := self._limit) and datetime.now(UTC) < limit.retry_at:
            raise Unavailable(str(limit), limit.retry_at)
        self._writing |= method != "GET"
        response = self._attempt(method, url, body, headers)
        if response.status_code == 401 and self.credential.renew():
            response = self._attempt(method, url, body, headers)
        # A renamed repository redirects. httpx would turn the write into a GET, and lose it.
        for _ in range(MAX_REDIRECTS):
            if response.has_redirect_location:
                moved = self._follow(response, response.headers["location"])
                response = self._attempt(method, moved, body, headers)
        if not response.is_success and response.status_code != 304:
            raise self._failure(response)
        if method != "GET" or not self._writing:
            self._failures, self._writing = 0, False
        return response

    def _attempt(
        self, method: str, url: httpx.URL, body: Any, headers: dict[str, str] | None
    ) -> httpx.Response:
        # A job's file names can hold lone surrogates, which httpx would not encode.
        content = "" if body is None else json.dumps(body, ensure_ascii=False)
        request = self.http.build_request(
            method, url, content=content.encode(errors="replace"), headers=HEADERS | (headers or {})
        )
        if token := self.credential.token():
            request.headers["Authorization"] = f"Bearer {token}"
        try:
            return self.http.send(request)
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            problem = f"GitHub at {url.host} did not answer {_describe(request)}: {cause}"
            raise self._unavailable(problem, OUTAGE_WAIT) from None

    def _follow(self, response: httpx.Response, link: str) -> httpx.URL:
        here, there = response.url, response.url.join(link)
        if (here.scheme, here.host, here.port) != (there.scheme, there.host, there.port):
            raise Refused(
                f"the reply to {_describe(response.request)} points to "
                f"{there.scheme}://{there.netloc.decode()}, which is not the configured GitHub",
                response.status_code,
            )
        return there

    def _failure(self, response: httpx.Response) -> Refused | Unavailable:
        status, said = response.status_code, _complaint(response)
        problem = f"GitHub answered {_describe(response.request)} with {status}: {said}"
        told = _told_to_wait(response)
        if status >= 500 or status == 408:
            return self._unavailable(problem, OUTAGE_WAIT, told)
        limited = status == 403 and (told is not None or "rate limit" in said.lower())
        if status == 429 or limited or "submitted too quickly" in said:
            self._limit = self._unavailable(problem, RATE_LIMIT_WAIT, told)
            return Unavailable(problem, self._limit.retry_at)
        if needed := status == 403 and response.headers.get("x-accepted-github-permissions"):
            problem += f" (it needs the permission {needed})"
        return Refused(problem, status)

    def _unavailable(
        self, problem: str, waits: tuple[int, int], told: float | None = None
    ) -> Unavailable:
        first, longest = waits
        seconds = min(first * 2 ** min(self._failures, 10), longest) if told is None else told
        self._failures += 1
        return Unavailable(problem, datetime.now(UTC) + timedelta(seconds=seconds))


def list_of(shape: type[Reply]) -> type[RootModel[list[Reply]]]:
    return RootModel[list[shape]]  # type: ignore[valid-type]


def _describe(request: httpx.Request) -> str:
    return f"{request.method} {request.url.path}"


def _complaint(response: httpx.Response) -> str:
    try:
        reply = response.json()
        details = reply.get("errors")
        return (f"{reply['message']} {details}" if details else str(reply["message"]))[:500]
    except (ValueError, AttributeError, KeyError):
        return response.reason_phrase


def _told_to_wait(response: httpx.Response) -> float | None:
    """Seconds, by GitHub's own clock."""
    headers = response.headers
    try:
        if "retry-after" in headers:
            return min(int(headers["retry-after"]), 86400)
        if headers.get("x-ratelimit-remaining") == "0":
            now = parsedate_to_datetime(headers["date"]).timestamp()
            return min(max(int(headers["x-ratelimit-reset"]) - now, 1), 86400)
    except (KeyError, ValueError):
        pass
    return None
