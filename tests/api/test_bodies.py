import gzip
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.api import bodies, git, runners, serving
from service.formats import results
from service.github import webhook
from service.protocol.runner import MAX_FILE_BYTES, MAX_LOG_BYTES
from tests.support.pipelines import project
from tests.support.service import until

API = "/api/repos/acme/kernels"


@pytest.fixture
def lease(server, repo):
    project(server, repo)
    server.post(f"{API}/builds")
    return server.scripted().take()


def status_after(server, sent):
    port = int(server.url.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
        connection.sendall(sent.encode())
        return int(connection.recv(100).split()[1])


def head(request, token, length):
    return (
        f"{request} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
        "X-Hub-Signature-256: x\r\nX-Lockstep-Page: 1\r\n"
        f"Content-Type: multipart/form-data; boundary=x\r\nContent-Length: {length}\r\n\r\n"
    )


def test_one_byte_past_each_limit_is_refused_before_any_is_sent(server, lease):
    for request, token, limit in [
        ("POST /webhook", "", webhook.MAX_BODY),
        ("POST /sign-in", "", bodies.MAX_MESSAGE),
        ("POST /setup/github", "", bodies.MAX_MESSAGE),
        (f"POST {API}/builds", server.admin, bodies.MAX_MESSAGE),
        (f"POST {API}/uploads?job=a&commit={'a' * 40}", server.admin, results.MAX_BYTES),
        ("POST /api/runner/lease", server.token("runner"), bodies.MAX_MESSAGE),
        ("PUT /api/attempt/log?offset=0", lease.token, MAX_LOG_BYTES),
        ("PUT /api/attempt/files?kind=artifact&path=a", lease.token, MAX_FILE_BYTES),
        ("POST /api/attempt/result", lease.token, runners.MAX_RESULT_BYTES),
        ("POST /api/attempt/git/head/git-upload-pack", lease.token, git.MAX_REQUEST_BYTES),
    ]:
        assert status_after(server, head(request, token, limit + 1)) == 413, request


def test_endless_headers_are_refused(server):
    start = "GET / HTTP/1.1\r\nA: "
    assert status_after(server, start.ljust(serving.MAX_HEADER_BYTES + 1, "a")) == 400


def test_a_body_that_stalls_is_given_up(server, monkeypatch):
    monkeypatch.setattr(bodies, "STALL_SECONDS", 0.1)
    assert status_after(server, head("POST /webhook", "", 10) + "half") == 408


def test_a_compressed_body_is_never_unpacked_past_its_limit(server, lease):
    packed = {
        "content": gzip.compress(bytes(git.MAX_REQUEST_BYTES + 2**20)),
        "headers": {"Content-Encoding": "gzip"},
    }
    assert lease.send("POST", "/git/head/git-upload-pack", **packed).status_code == 413
    refused = lease.send("POST", "/result", **packed)
    assert (refused.status_code, "uncompressed" in refused.text) == (415, True)


def test_large_bodies_take_turns_and_hold_up_no_small_one(server, repo, monkeypatch):
    project(server, repo)
    in_memory, release = [], threading.Event()

    def accept(context, repo, by, asked, files):
        if asked.job == "large":
            in_memory.append(asked)
            release.wait()
        return {"build": 1, "job": 1, "recorded": False, "notes": []}

    def upload(job, size):
        query, files = {"job": job, "commit": "a" * 40}, {"file": bytes(size)}
        return server.request("POST", f"{API}/uploads", params=query, files=files).status_code

    monkeypatch.setattr("service.builds.uploading.accept", accept)
    assert upload("small", 1) == 201
    turns = server.server.config.app.state.large_bodies
    with ThreadPoolExecutor(6) as pool:
        try:
            sent = [pool.submit(upload, "large", bodies.SMALL_BYTES) for _ in range(6)]
            until(lambda: "waiters:2" in repr(turns) and len(in_memory) == bodies.LARGE_AT_ONCE)
            assert upload("small", 1) == 201
        finally:
            release.set()
    assert [each.result() for each in sent] == [201] * 6
