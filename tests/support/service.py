"""A real server, with the GitHub stand-in, and real or scripted runners.

    def test_something(service, repo):
        repo.commit({"lockstep.toml": ...})
        hub = service.add(repo)             # on the stand-in, and `lockstep repo add`
        service.start_runner()              # or: lease = service.scripted().take(); lease.finish()
        ...
        number = service.deliver(hub.open_pull("branch")).number
        assert "regressed" in service.final_comment(hub, number)

The server starts on first use, so set `service.env[...]` before that. As it starts, it builds
whatever was pushed or opened since `add`, with or without a delivery. It runs on SQLite, unless
the test is marked with `on_postgres` or `on_both` from tests.support.postgres.
"""

import functools
import itertools
import signal
import subprocess
import threading
import time

import pytest

from tests.support.programs import LOCKSTEP

PATIENCE = 120


def until(condition, what="the condition", seconds=PATIENCE):
    """Waits for `condition()` to give something true, and returns it."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.03)
    return found


class Service:
    def __init__(self, folder, env, database, github):
        import httpx

        self.folder, self.env, self.database, self.github = folder, env, database, github
        self.http = httpx.Client(timeout=PATIENCE, trust_env=False)
        self.server, self.port = None, 0
        self.processes, self.numbers = [], itertools.count(1)

    def use_app(self):
        """Check runs in place of statuses. Call it before anything else."""
        self.env["LOCKSTEP_GITHUB_APP_ID"] = str(self.github.app_id)
        self.env["LOCKSTEP_GITHUB_APP_KEY"] = self.github.private_key

    @functools.cached_property
    def context(self):
        """The server's `Context`, in the test's own process."""
        from service.builds.context import Context
        from service.settings.server import ServerSettings

        given = {name.removeprefix("LOCKSTEP_").lower(): value for name, value in self.env.items()}
        fields = {name: given[name] for name in given.keys() & ServerSettings.model_fields.keys()}
        return Context(ServerSettings(**fields), self.database)

    # Processes

    def spawn(self, *arguments, env=None, **options):
        """Starts a lockstep command, which is ended with the test. Its log is shown on failure."""
        log = self.folder / f"{arguments[0]}-{next(self.numbers)}.log"
        with log.open("wb") as errors:
            process = subprocess.Popen(
                [*LOCKSTEP, *map(str, arguments)],
                cwd=self.folder,
                env=self.env | (env or {}),
                stderr=errors,
                text=True,
                **options,
            )
        process.log = log
        self.processes.append(process)
        return process

    def start_server(self, port=0, env=None, **options):
        """One more server on the same database. Its address is `.url`."""
        process = self.spawn("serve", "--port", port, env=env, stdout=subprocess.PIPE, **options)
        with process.stdout:
            said = process.stdout.readline()
        assert said.startswith("Listening on "), process.log.read_text()
        process.url = said.split()[-1]
        return process

    def start(self):
        """Also starts it again after `kill`, on the same port."""
        self.server = self.start_server(self.port)
        self.port = int(self.server.url.rpartition(":")[2])

    def kill(self):
        self.server.kill()
        self.server.wait()

    @property
    def url(self):
        if self.server is None:
            self.start()
        return self.server.url

    def start_runner(self, *arguments, sandbox="none", env=None):
        """A real runner on the CPU back end."""
        name = f"runner-{next(self.numbers)}"
        own = {
            "LOCKSTEP_RUNNER_TOKEN": self.token("runner"),
            "LOCKSTEP_LOCK_DIR": str(self.folder / "locks"),
            "CUDA_VISIBLE_DEVICES": "",
        }
        options = ["--url", self.url, "--name", name, "--sandbox", sandbox, *arguments]
        return self.spawn("runner", *options, env=own | (env or {}))

    def scripted(self, token=None, url=None, **offer):
        """A runner that the test plays. `offer` holds fields of a LeaseRequest."""
        usual = {"name": f"scripted-{next(self.numbers)}", "sandboxed": True}
        return Scripted(self.http, url or self.url, token or self.token("runner"), usual | offer)

    def run(self, *arguments, env=None, **options):
        """A lockstep command, run to its end, that can reach the server and its database."""
        access = {"LOCKSTEP_TOKEN": self.admin} | (
            {"LOCKSTEP_URL": self.server.url} if self.server else {}
        )
        return subprocess.run(
            [*LOCKSTEP, *map(str, arguments)],
            env=self.env | access | (env or {}),
            capture_output=True,
            **{"cwd": self.folder, "text": True} | options,
        )

    def close(self):
        running = [process for process in self.processes if process.poll() is None]
        for process in running:  # a runner must end its jobs itself, while the server listens
            if "runner" in process.args[:2]:
                process.send_signal(signal.SIGINT)
                process.wait(PATIENCE)
        for process in running:
            process.kill()
            process.wait()
        self.http.close()
        logs = {process.log.name: process.log.read_text() for process in self.processes}
        print(*(f"--- {name}\n{text}" for name, text in logs.items() if text), sep="\n")
        assert not any("Traceback" in text for name, text in logs.items() if "serve" in name)

    # What the operator does

    def token(self, scope, repo=None):
        from service.store import repositories, tokens

        with self.database.write() as session:
            held_to = repo and repositories.named(session, repo)
            return tokens.create(session, scope, tokens.Scope(scope), held_to)

    @functools.cached_property
    def admin(self):
        return self.token("admin")

    def add(self, repo, name="acme/kernels", private=False, **settings):
        """Puts a `Repo` on the stand-in, adds it, and returns the stand-in's `Hub` for it."""
        from service.builds import registering

        hub = self.github.add_repository(name, repo.path, private=private)
        registering.add(self.context, name, **settings)
        return hub

    # HTTP

    def request(self, method, path, token=True, **options):
        """As an administrator, unless `token` is another one, or None."""
        token = self.admin if token is True else token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers |= options.pop("headers", {})
        return self.http.request(method, self.url + path, headers=headers, **options)

    def get(self, path, **query):
        response = self.request("GET", path, params=query)
        assert response.is_success, response.text
        return response.json()

    def post(self, path, **body):
        response = self.request("POST", path, json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def deliver(self, delivery):
        """Sends a webhook, and waits until the server has acted on it."""
        response = delivery.send(f"{self.url}/webhook")
        assert response.status_code == 202, response.text
        until(
            lambda: all(each["due_at"] is None for each in self.get("/api/deliveries")["items"]),
            "the delivery to be acted on",
        )
        return delivery

    def builds(self, name="acme/kernels", **filters):
        """Oldest first."""
        return self.get(f"/api/repos/{name}/builds", limit=1000, **filters)["items"][::-1]

    def jobs(self, build):
        return self.get(f"/api/builds/{build['id']}/jobs", limit=1000)["items"][::-1]

    def report(self, build):
        return self.get(f"/api/builds/{build['id']}/report")

    def concluded(self, build):
        """Waits for the build's end, and returns it as it then is."""
        path = f"/api/builds/{build['id']}"
        until(lambda: self.get(path)["conclusion"] != "pending", "the build's conclusion", 400)
        return self.get(path)

    def published(self):
        """Waits until GitHub shows all that the database says."""
        from sqlalchemy import select

        from service.store.tasks import Task

        def pending():
            with self.database.read() as session:
                publishing = Task.kind.in_(["check", "comment", "conclude", "issue"])
                return session.scalar(select(Task.kind).where(publishing).limit(1))

        until(lambda: not pending(), "publishing")

    def final_comment(self, hub, number):
        """The pull request's one report, once its newest build has ended."""
        self.concluded(self.builds(hub.name, pull_request=number)[-1])
        self.published()
        [comment] = [text for text in hub.comments(number) if "lockstep:report" in text[:40]]
        return comment


class Scripted:
    def __init__(self, http, url, token, offer):
        self.http, self.url, self.token, self.offer = http, url, token, offer

    def ask(self, wait=0):
        """A lease, or None."""
        response = self.http.post(
            f"{self.url}/api/runner/lease",
            json=self.offer | {"wait": wait},
            headers={"Authorization": f"Bearer {self.token}"},
        )
        assert response.is_success, response.text
        return Leased(self.http, self.url, response.content) if response.content else None

    def take(self):
        return until(lambda: self.ask(wait=10), "a job")


class Leased:
    """Has the fields of a Lease. Each method returns the server's response."""

    def __init__(self, http, url, content):
        from service.protocol.runner import Lease

        self.http, self.url = http, url
        vars(self).update(Lease.model_validate_json(content))

    def send(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"} | options.pop("headers", {})
        return self.http.request(
            method, f"{self.url}/api/attempt{path}", headers=headers, **options
        )

    def heartbeat(self):
        return self.send("POST", "/heartbeat")

    def log(self, data, offset=0):
        return self.send("PUT", "/log", params={"offset": offset}, content=data)

    def upload(self, kind, path, data):
        return self.send("PUT", "/files", params={"kind": kind, "path": path}, content=data)

    def finish(self, ending="passed", **result):
        """`result` holds fields of a JobResult."""
        from service.protocol.runner import JobResult

        body = JobResult(ending=ending, **result).model_dump_json()
        return self.send("POST", "/result", content=body)


def measurement(**ratios):
    """A paired run in which each named benchmark's head took that many times its base's time."""
    import random

    from service.analysis.environment import Environment
    from service.analysis.measurement import Generation, Measured, Measurement

    noise = random.Random(0)

    def side(time):
        return [time * noise.gauss(1, 0.001) for _ in range(4)]

    rows = [
        Measured(name, generations=[Generation(n, side(1e5), side(1e5 * ratio)) for n in range(3)])
        for name, ratio in ratios.items()
    ]
    machine = Environment(backend="cuda", device="Test card")
    return Measurement(rows, head=machine, base=machine)


class InProcess(Service):
    def start(self):
        from service.api import app, serving

        listener, url = serving.listen("127.0.0.1", 0)
        self.server = serving.server(app.create(self.context))
        self.server.url = url
        self.thread = threading.Thread(target=self.server.run, args=[[listener]])
        self.thread.start()

    def close(self):
        super().close()
        if self.server:
            self.server.config.app.state.room.closing = self.server.should_exit = True
            self.thread.join()


@pytest.fixture
def server_env(user_env, database_url, github):
    env = user_env | {
        "LOCKSTEP_GITHUB_URL": github.url,
        "LOCKSTEP_GITHUB_TOKEN": github.token,
        "LOCKSTEP_WEBHOOK_SECRET": github.secret,
    }
    if database_url:
        env["LOCKSTEP_DATABASE_URL"] = database_url
    return env


@pytest.fixture
def service(tmp_path, server_env, database, github):
    started = Service(tmp_path, server_env, database, github)
    yield started
    started.close()


@pytest.fixture
def server(tmp_path, server_env, database, github, caplog):
    """As `service`, on a thread of the test's process. It starts at once, but cannot be killed."""
    started = InProcess(tmp_path, server_env, database, github)
    yield started
    started.close()
    assert not [record.exc_info for record in caplog.get_records("call") if record.exc_info]
