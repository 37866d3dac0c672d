"""Real runner processes, and a server for them that a test can make misbehave."""

import json
import queue
import subprocess
import threading
from base64 import b64decode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.service import until

RUNNER_TOKEN = "runner-token-6f1c2a"


class Offered:
    """A job, and what the runner has reported of it."""

    def __init__(self, lease):
        self.lease = lease
        self.raw_log, self.files, self.reported = b"", {}, None
        self.cancel = self.superseded = False

    @property
    def log(self):
        return self.raw_log.decode(errors="replace")

    @property
    def result(self):
        return until(lambda: self.reported)

    def passed(self):
        assert self.result.ending == "passed", self.log
        return self


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def body(self):
        if "Content-Length" in self.headers or self.command == "GET":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def answer(self):
        desk, address, body = self.server.desk, urlsplit(self.path), self.body()
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        token = b64decode(token).decode().partition(":")[2] if scheme == "Basic" else token
        name, kind = address.path.rpartition("/")[2], "application/json"
        if desk.down:
            desk.refused.append(name)
            status, reply = 503, b""
        elif address.path.startswith("/git/"):
            status, reply, kind = desk.git(address.path, token, body)
        else:
            status, reply = desk.api(name, dict(parse_qsl(address.query)), token, body)
        if name in desk.lose_reply_to:
            desk.lose_reply_to.remove(name)
            self.close_connection = True
            return
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    do_GET = do_POST = do_PUT = answer  # noqa: N815


class Desk:
    """Speaks the runner protocol and git's, on loopback."""

    def __init__(self):
        self.polls, self.jobs, self.repositories = [], {}, {}
        self.down, self.refused, self.lose_reply_to = False, [], []
        self._waiting = queue.Queue()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.desk = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def source(self, repo, commit="HEAD", origin=None):
        name = repo.path.name
        self.repositories[name] = repo.path
        return {
            "repository": f"acme/{name}",
            "url": f"/git/{name}",
            "origin": origin or str(repo.path),
            "commit": repo.git("rev-parse", commit),
        }

    def offer(self, repo, run=None, lease=None, **spec):
        from service.protocol.runner import Lease

        number = len(self.jobs) + 1
        usual = {"token": f"lease-token-{number:04}", "build": number, "job": number, "attempt": 1}
        usual |= {"trusted": True, "heartbeat_seconds": 0.1, "head": self.source(repo)}
        job = Offered(Lease(spec={"name": "test", "run": run, **spec}, **usual | (lease or {})))
        self.jobs[job.lease.token] = job
        self._waiting.put(job)
        return job

    def api(self, name, query, token, body):
        from service.protocol.runner import JobResult

        if name == "lease":
            return self.lease(json.loads(body)) if token == RUNNER_TOKEN else (401, b"bad token")
        job = self.jobs[token]
        if job.superseded:
            return 409, b"superseded"
        if name == "log":
            assert int(query["offset"]) <= len(job.raw_log)
            job.raw_log = job.raw_log[: int(query["offset"])] + body
        elif name == "files":
            job.files[query["kind"], query["path"]] = body
        elif name == "result":
            job.reported = JobResult.model_validate_json(body)
        return 200, json.dumps({"cancel": job.cancel}).encode()

    def lease(self, request):
        self.polls.append(request)
        with suppress(queue.Empty):
            if not request["fault"]:
                job = self._waiting.get(timeout=min(request["wait"], 1))
                return 200, job.lease.model_dump_json().encode()
        return 204, b""

    def git(self, path, token, body):
        if token not in self.jobs and token != "clone-token":
            return 403, b"", "text/plain"
        listing = path.endswith("/info/refs")
        command = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * listing]
        done = subprocess.run(
            [*command, self.repositories[path.split("/")[2]]],
            input=body,
            capture_output=True,
            env={"GIT_PROTOCOL": "version=2", "PATH": "/usr/bin:/usr/local/bin"},
        )
        kind = "advertisement" if listing else "result"
        return 200, done.stdout, f"application/x-git-upload-pack-{kind}"


@pytest.fixture
def desk():
    desk = Desk()
    yield desk
    desk.close()


@pytest.fixture
def bubblewrap():
    from service.runners.sandbox import bubblewrap_works
    from tests.support.programs import missing

    if not bubblewrap_works():
        missing("a working bubblewrap")
    return "bubblewrap"


@pytest.fixture(params=["none", "bubblewrap"])
def either_sandbox(request):
    return request.param if request.param == "none" else request.getfixturevalue("bubblewrap")


@pytest.fixture
def desk_runner(desk, user_env, tmp_path):
    """Starts `lockstep runner` against the desk."""
    from tests.support.programs import LOCKSTEP

    started = []

    def start(*arguments, sandbox="none", env=None):
        settings = {
            "LOCKSTEP_URL": desk.url,
            "LOCKSTEP_RUNNER_TOKEN": RUNNER_TOKEN,
            "LOCKSTEP_LOCK_DIR": str(tmp_path / "locks"),
            "LOCKSTEP_SANDBOX": sandbox,
            "CUDA_VISIBLE_DEVICES": "",
        }
        command = [*LOCKSTEP, "runner", *map(str, arguments)]
        started.append(subprocess.Popen(command, env=user_env | settings | (env or {})))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
