"""The stand-in's HTTP server, credentials and faults."""

import contextlib
import functools
import hashlib
import itertools
import json
import random
import re
import secrets
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.standin import routes, schema, site
from tests.support.standin.deliveries import Delivery
from tests.support.standin.hub import MAINTAINER, Hub
from tests.support.standin.routes import Grant, Refusal, Request

API = "/api/v3"
CONTROL = "/_standin"
VERSIONS = ("2022-11-28", "2026-03-10")
READS = {"metadata": "read", "contents": "read"}
WRITES = {"issues": "write", "pull_requests": "write"}
PASSING_FAULTS = ("500", "403", "429", "down", "drop")


@functools.cache
def _key():
    from cryptography.hazmat.primitives.asymmetric import rsa

    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class StandIn:
    app_id = 4242
    slug = "lockstep-tests"
    app_login = f"{slug}[bot]"
    login = "lockstep-account"  # the plain token's
    client_id = "Iv1.lockstep-tests"

    def __init__(self, port=0):
        self.lock = threading.RLock()
        self.ids = itertools.count(2**32)  # GitHub's no longer fit in 32 bits
        self.token = f"ghp_{secrets.token_hex(18)}"
        self.secret = secrets.token_hex(16)  # the webhook's
        self.client_secret = secrets.token_hex(20)
        self.grants = {self.token: Grant(self.login, READS | WRITES | {"statuses": "write"})}
        self.app_permissions = READS | WRITES | {"checks": "write"}
        self.token_seconds = 3600
        self.page_limit = 100
        self.browsing_as = MAINTAINER
        self.repositories = {}  # by name in lower case
        self.requests = []  # "GET /user 200"; the status is "-" where there was no reply
        self.violations = []
        self.attempts, self.sent, self.redelivered = [], {}, []  # of webhook deliveries
        self.manifests, self.sign_ins = {}, {}  # by code
        self.recover()
        self._server = Server(("127.0.0.1", port), Handler)
        self._server.standin, self._server.connections = self, set()
        self.url = self.links_to = f"http://127.0.0.1:{self._server.server_port}"
        self.api_url = self.url + API

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @property
    def private_key(self):
        from cryptography.hazmat.primitives import serialization as form

        pem = form.Encoding.PEM, form.PrivateFormat.TraditionalOpenSSL, form.NoEncryption()
        return _key().private_bytes(*pem).decode()

    @property
    def public_key(self):
        return _key().public_key()

    def add_repository(self, name, path, private=False, default_branch="main"):
        hub = self.repositories[name.lower()] = Hub(self, name, path, private, default_branch)
        return hub

    def rename(self, hub, name):
        """The old name redirects."""
        hub.name, self.repositories[name.lower()] = name, hub

    def grant_of(self, token):
        grant = self.grants.get(token)
        return grant if grant and time.time() < grant.expires else None

    def fail(self, fault, match="", times=1, wait=1, after=0):
        """Spoils API requests whose "METHOD /path" has the pattern, once `after` have passed.

        "500"; "403" and "429", rate limits that end in `wait` seconds; "secondary", one that names
        no end; "forbidden"; "html", a proxy's page; "down", which hangs up; and "drop", which does
        the work and then hangs up. With `times=None` it lasts until `recover`.
        """
        spoiled = itertools.repeat(fault) if times is None else [fault] * times
        self._faults.append((re.compile(match), itertools.chain([None] * after, spoiled), wait))

    def fail_at_random(self, seed, rate=0.3, faults=PASSING_FAULTS, wait=0):
        chance = random.Random(seed)
        draws = (
            chance.choice(faults) if chance.random() < rate else None for _ in itertools.count()
        )
        self._faults.append((re.compile(""), draws, wait))

    def recover(self):
        self._faults = []

    def state(self):
        kept = ("pulls", "issues", "statuses", "check_runs", "reactions")
        shown = ("url", "api_url", "token", "secret", "app_id", "private_key", "client_id")
        return {name: getattr(self, name) for name in (*shown, "client_secret")} | {
            "requests": self.requests,
            "violations": self.violations,
            "repositories": {
                hub.name: {name: getattr(hub, name) for name in kept}
                | {"comments": list(hub.all_comments.values())}
                for hub in self.repositories.values()
            },
        }

    def answer(self, method, url, headers, body):
        """The status, content and headers; or None, to hang up."""
        if url.path.startswith(CONTROL):
            return 200, self._control(method, url.path.removeprefix(CONTROL), body), {}
        with self.lock:
            if not url.path.startswith(API):
                return _encoded(site.answer, self, method, url, headers, body)
            line = f"{method} {unquote(url.path.removeprefix(API))}"
            draws = ((next(due, None), wait) for p, due, wait in self._faults if p.search(line))
            fault, wait = next((draw for draw in draws if draw[0]), (None, 0))
            reply = None
            if fault in (None, "drop"):
                reply = _conditional(headers, *_encoded(self._api, method, url, headers, body))
            if fault:
                reply = None if fault in ("down", "drop") else _encoded(_spoiled, fault, wait)
            self.requests.append(f"{line} {reply[0] if reply else '-'}")
            return reply

    def _api(self, method, url, headers, body):
        path, query = unquote(url.path.removeprefix(API)), dict(parse_qsl(url.query))
        content = json.loads(body) if body else None
        problem = schema.violation(method, path, query, content)
        if headers["X-GitHub-Api-Version"] not in VERSIONS or not headers["User-Agent"]:
            problem = "it must name an API version and its user agent"
        if problem:
            self.violations.append(f"{method} {path}: {problem}")
            raise Refusal(422, problem)
        token = headers.get("Authorization", "").removeprefix("Bearer ") or None
        return routes.answer(Request(self, method, path, query, content, token))

    def _control(self, method, path, body):
        if method == "GET":
            with self.lock:
                return json.dumps(self.state()).encode()
        name, _, action = path.strip("/").rpartition("/")
        arguments = json.loads(body or "{}")
        webhook = arguments.pop("send", None)
        result = getattr(self.repositories[name.lower()] if name else self, action)(**arguments)
        if isinstance(result, Delivery):
            response = result.send(webhook) if webhook else None
            status = None if response is None else response.status_code
            result = {"headers": result.headers, "body": result.body.decode(), "status": status}
        return json.dumps(result.describe() if isinstance(result, Hub) else result).encode()


def _encoded(function, *arguments):
    try:
        status, content, headers = function(*arguments)
    except Refusal as refusal:
        status, content, headers = refusal.reply
    if not isinstance(content, bytes):
        content = b"" if content is None else json.dumps(content).encode()
    return status, content, headers


def _conditional(asked, status, content, headers):
    etag = f'W/"{hashlib.sha256(content).hexdigest()}"'
    if status == 200 and asked["If-None-Match"] == etag:
        return 304, b"", {"ETag": etag}
    return status, content, headers | {"ETag": etag}


def _spoiled(fault, wait):
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + wait)}
    secondary = {"message": "You have exceeded a secondary rate limit."}
    return {
        "500": (500, {"message": "Server Error"}, {}),
        "403": (403, {"message": "API rate limit exceeded"}, spent),
        "429": (429, secondary, {"Retry-After": str(wait)}),
        "secondary": (403, secondary, {}),
        "forbidden": (403, {"message": "Resource not accessible"}, {}),
        "html": (200, b"<h1>Down for maintenance</h1>", {"Content-Type": "text/html"}),
    }[fault]


class Server(ThreadingHTTPServer):
    request_queue_size = 128


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(ConnectionError):  # tests kill clients
            super().handle()
        self.server.connections.discard(self.connection)

    def respond(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        whole = len(body) == length
        standin, url = self.server.standin, urlsplit(self.path)
        reply = standin.answer(self.command, url, self.headers, body) if whole else None
        if reply is None:
            self.close_connection = True
            return
        status, content, headers = reply
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = respond  # noqa: N815

    def log_message(self, *_):
        pass
