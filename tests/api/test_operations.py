import json
import signal
import socket

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from service.store import tasks
from tests.references import DOCS
from tests.support.pipelines import project
from tests.support.postgres import on_both, on_postgres
from tests.support.service import until

SUBMIT = "/api/repos/acme/kernels/builds"


def statuses(server, *paths):
    return [server.request("GET", path, token=None).status_code for path in paths]


@on_postgres
def test_without_its_database_a_server_is_alive_but_not_ready(server, postgres):
    assert statuses(server, "/health", "/ready") == [200, 200]
    postgres.stop()
    try:
        assert statuses(server, "/health", "/ready") == [200, 503]
    finally:
        postgres.start()
    until(lambda: statuses(server, "/health", "/ready") == [200, 200])


def test_a_server_that_cannot_write_to_its_folder_is_not_ready(server, tmp_path):
    server.context.settings.data_dir = tmp_path / "unmounted"
    assert statuses(server, "/health", "/ready") == [200, 503]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_server_whose_worker_has_died_is_not_healthy(server, monkeypatch):
    def die(*_):
        raise SystemExit

    assert statuses(server, "/health") == [200]
    monkeypatch.setattr(tasks, "claim", die)
    until(lambda: statuses(server, "/health") == [503])


def scrape(server):
    response = server.request("GET", "/metrics", token=server.token("metrics"))
    return list(text_string_to_metric_families(response.text))


@on_both
def test_metrics_follow_the_queue(server, repo):
    project(server, repo, private=True)
    for _ in range(4):
        server.post(SUBMIT)
    server.scripted().take().finish("failed")
    server.scripted().take()
    server.scripted(fault="no driver").ask()
    for path in ("/api/repos/acme/made-up/builds", "/made-up"):
        server.request("GET", path)
    server.request("PATCH", "/made-up")
    with server.database.write() as session:
        session.add(tasks.Task(kind="comment", key="1", due_at=0, held_until=1e12, failures=2))

    families = scrape(server)
    found = {
        (each.name.removeprefix("lockstep_"), *each.labels.values()): each.value
        for family in families
        for each in family.samples
    }
    expected = {
        ("open_builds", "acme/kernels"): 3,
        ("queued_jobs", "acme/kernels"): 2,
        ("running_jobs", "acme/kernels"): 1,
        ("pending_deliveries", "acme/kernels"): 0,
        **{("runners", state): 1 for state in ("idle", "busy", "faulty")},
        ("recent_attempts", "failed"): 1,
        ("failing_tasks", "comment"): 1,
        ("requests_total", "POST", "/api/repos/{owner}/{name}/builds", "201"): 4,
        ("requests_total", "other", "other", "404"): 1,
        ("request_seconds_count", "/api/attempt/result"): 1,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert 0 < found["queue_wait_seconds", "acme/kernels"] < 600
    assert found["process_resident_memory_bytes",] > 1e7
    assert "made-up" not in str(found)
    manual = (DOCS / "operations.md").read_text()
    ours = [each.name for each in families if each.name.startswith("lockstep_")]
    assert [name for name in ours if name.removesuffix("_created") not in manual] == []


def events(service):
    return [json.loads(line) for line in service.server.log.read_text().splitlines()]


def test_the_log_has_a_json_line_for_each_request_and_no_secret(service, repo):
    project(service, repo)
    service.post(SUBMIT)
    lease = service.scripted(name="gpu-1").take()
    lease.heartbeat()
    lease.finish()
    refused = service.request("GET", "/api/repos/a%0Ab/c/builds?code=from-github")
    id = refused.headers["x-request-id"]
    [line] = until(lambda: [each for each in events(service) if each.get("request_id") == id])
    assert line.items() >= {"level": "info", "path": "/api/repos/a\nb/c/builds"}.items()
    assert (line["status"], line["caller"], line["address"]) == (404, "admin", "127.0.0.1")
    assert line["detail"] == refused.json()["detail"]
    [ended] = [each for each in events(service) if "/attempt/" in each.get("path", "")]
    assert (ended["caller"], ended["job"]) == ("gpu-1", lease.job)
    text = service.server.log.read_text()
    assert not any(secret in text for secret in (service.admin, lease.token, "from-github"))


def test_the_log_as_text(service):
    service.env |= {"LOCKSTEP_LOG_FORMAT": "Text", "LOCKSTEP_LOG_LEVEL": "DEBUG"}
    statuses(service, "/health")
    until(lambda: 'path="/health" status=200' in service.server.log.read_text())
    assert " debug request " in service.server.log.read_text()


def test_a_fault_is_logged_under_the_id_that_its_caller_is_given(server, monkeypatch, caplog):
    from service.logs import JsonLines

    caplog.handler.setFormatter(JsonLines())
    monkeypatch.setattr("service.api.paging.Window.page", lambda *_: 1 / 0)
    response = server.request("GET", "/api/repos")
    line = json.loads(until(lambda: caplog.text))
    assert (response.status_code, line["level"]) == (500, "error")
    assert line["request_id"] in response.json()["detail"]
    assert "ZeroDivisionError" in line["traceback"] and "ZeroDivision" not in response.text
    caplog.clear()


def begin_upload(service, lease, path):
    """Once the server asks for the body, the request is in hand."""
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=120)
    connection.sendall(
        f"PUT /api/attempt/files?kind=artifact&path={path} HTTP/1.1\r\nHost: x\r\n"
        f"Authorization: Bearer {lease.token}\r\nContent-Length: 4\r\n"
        "Expect: 100-continue\r\n\r\n".encode()
    )
    assert connection.recv(1000).startswith(b"HTTP/1.1 100")
    return connection


def test_a_drain_turns_new_work_away_and_loses_none(service, repo):
    service.env |= {"LOCKSTEP_DRAIN_SECONDS": "5", "LOCKSTEP_LEASE_SECONDS": "3600"}
    project(service, repo)
    first = service.post(SUBMIT)
    runner = service.scripted()
    lease = runner.take()
    service.post(SUBMIT)

    def listening():
        try:
            return bool(httpx.get(f"{service.url}/health", trust_env=False))
        except httpx.TransportError:
            return False

    with begin_upload(service, lease, "late") as late, begin_upload(service, lease, "no") as stuck:
        service.server.send_signal(signal.SIGTERM)
        until(lambda: statuses(service, "/ready") == [503])
        asked = service.request("POST", "/api/runner/lease", runner.token, json=runner.offer)
        assert asked.status_code == 503
        until(lambda: not listening())
        late.sendall(b"data")
        assert late.recv(1000).startswith(b"HTTP/1.1 204")
        assert stuck.recv(1000).startswith(b"HTTP/1.1 503")
    assert service.server.wait() == 0
    assert events(service)[-1]["message"] == "stopped"

    service.start()
    assert lease.finish().is_success
    assert service.concluded(first)["conclusion"] == "success"
    assert [each["path"] for each in service.get(f"/api/jobs/{lease.job}/files")["items"]] == [
        "late"
    ]
    assert runner.take().attempt == 1
