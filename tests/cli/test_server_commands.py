"""serve, repo, token, secret and submit."""

import io
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.cli.main import build_parser
from service.errors import LockstepError
from tests.support.pipelines import BENCH, ONE_JOB, branch
from tests.support.service import measurement, until


@pytest.fixture
def cli(server, monkeypatch, capsys):
    """Runs a command in this process, and returns its standard output."""
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)

    def run(*words):
        arguments = build_parser(words[0]).parse_args(list(map(str, words)))
        assert arguments.run(arguments) == 0
        return capsys.readouterr().out

    return run


def test_a_token_is_shown_once_stored_hashed_and_revoked(server, cli, tmp_path):
    [token] = cli("token", "create", "dashboard", "--scope", "read").splitlines()
    assert server.request("GET", "/api/repos", token=token).is_success
    assert not any(token.encode() in p.read_bytes() for p in (tmp_path / "data").glob("lockstep.*"))
    listed = cli("token", "list")
    assert "dashboard" in listed and token not in listed
    cli("token", "revoke", "dashboard")
    assert server.request("GET", "/api/repos", token=token).status_code == 401
    with pytest.raises(LockstepError, match="no token answers"):
        cli("token", "revoke", "dashboard")


def test_a_runner_revoked_while_it_waits_gets_no_job(server, cli, repo):
    repo.commit({"lockstep.toml": ONE_JOB})
    server.add(repo)
    runner = server.scripted()
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(runner.ask, wait=3)
        until(lambda: server.get("/api/runners"))
        cli("token", "revoke", "runner")
        server.post("/api/repos/acme/kernels/builds")
        assert asking.result() is None


def test_repositories_are_added_changed_and_removed(server, cli, repo, tmp_path):
    repo.commit({"lockstep.toml": ONE_JOB})
    branch(repo)
    server.github.add_repository("Acme/Kernels", repo.path)
    cli("repo", "add", "acme/kernels")
    cli("repo", "add", f"{server.github.url}/acme/kernels.git", "--poll", "--allow-user", "friend")
    cli("repo", "add", repo.path)
    for bad, said in [
        (["acme/absent"], "404"),
        (["acme/absent", "--url", tmp_path / "nowhere"], "cannot fetch"),
        (["acme/absent", "--url", repo.path, "--main-branch", "trunk"], "no branch named"),
        (["kernels"], "OWNER/REPO"),
    ]:
        with pytest.raises(LockstepError, match=said):
            cli("repo", "add", *bad)
    _, on_github, local = (line.split() for line in cli("repo", "list").splitlines())
    assert on_github == ["Acme/Kernels", "main", "public", "poll", repo.path.as_uri(), "friend"]
    assert local == ["local/repo", "main", "private", "none", str(repo.path)]

    server.post("/api/repos/local/repo/builds")
    lease = server.scripted().take()
    with pytest.raises(LockstepError, match="1 build for good"):
        cli("repo", "remove", "local/repo")
    cli("repo", "remove", "local/repo", "--force")
    assert "local/repo" not in cli("repo", "list")
    assert lease.heartbeat().status_code == 401


def test_a_secret_comes_from_standard_input_and_is_never_shown(server, cli, repo, monkeypatch):
    repo.commit({"lockstep.toml": ONE_JOB + 'secrets = "KEY"'})
    server.add(repo)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbftwo\nlines\r\n")))
    cli("secret", "set", "acme/kernels", "KEY")
    assert cli("secret", "list", "acme/kernels") == "KEY\n"
    server.post("/api/repos/acme/kernels/builds")
    assert server.scripted().take().secrets == {"KEY": "two\nlines"}
    cli("secret", "remove", "acme/kernels", "KEY")
    assert cli("secret", "list", "acme/kernels") == ""


@pytest.mark.parametrize(
    ("format", "result", "status", "shown"),
    [
        ("table", {"measurement": measurement(scan=1.5)}, 1, "regressed: scan"),
        ("json", {"measurement": measurement(scan=1)}, 0, '"conclusion": "success"'),
        ("markdown", {"ending": "infrastructure", "message": "Xid 79"}, 2, "Xid 79"),
    ],
)
def test_submit_follows_a_build_with_no_github(server, repo, format, result, status, shown):
    from service.builds import registering

    server.env["LOCKSTEP_MAX_ATTEMPTS"] = "1"
    base = repo.commit({"lockstep.toml": BENCH})
    branch(repo)
    repo.commit({"second": "commit"})
    registering.add(server.context, "demo/example", str(repo.path))
    runner = server.scripted()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.run, "submit", "demo/example", "change", "--format", format)
        runner.take().finish(**result)
    done = running.result()
    assert (done.returncode, shown in done.stdout) == (status, True), done.stderr
    assert f"against {base[:7]}" in done.stderr
    assert format != "json" or json.loads(done.stdout)["base"] == base
    assert server.github.requests == []


def test_submit_names_what_is_wrong(server, cli, repo):
    repo.commit({"lockstep.toml": ONE_JOB})
    server.add(repo)
    for words, said in [
        (["acme/absent"], "no repository is named"),
        (["acme/kernels", "nothing"], "no commit, branch or tag is named 'nothing'"),
        (["acme/kernels", "--job", "tset"], "no job is named 'tset'"),
        (["acme/kernels", "--token", server.token("read")], "write scope"),
    ]:
        with pytest.raises(LockstepError, match=said):
            cli("submit", "--url", server.url, "--token", server.admin, *words)
    assert server.builds() == []


def test_serve_binds_loopback_and_ends_cleanly_though_a_runner_waits(service):
    assert service.url.startswith("http://127.0.0.1:")
    taken = service.run("serve", "--port", service.port)
    assert (taken.returncode, "cannot listen" in taken.stderr) == (2, True)
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(service.scripted().ask, wait=60)
        until(lambda: service.get("/api/runners"))
        service.server.send_signal(signal.SIGTERM)
        assert (service.server.wait(), asking.result()) == (0, None)
