import json
import socket

import pytest

from tests.support.pipelines import project
from tests.support.programs import sample
from tests.support.standin.deliveries import signed


def post(server, event, body, secret=None):
    headers = signed(event, body, server.github.secret if secret is None else secret)
    return server.request("POST", "/webhook", token=None, content=body, headers=headers)


def test_a_bad_delivery_is_refused_by_its_cause_and_nothing_is_stored(server, repo):
    good = project(server, repo).push().body
    for response, status, cause in [
        (post(server, "push", good, "guessed"), 401, "signature is wrong"),
        (server.request("POST", "/webhook", content=good), 401, "X-Hub-Signature-256"),
        (post(server, "push", good.replace(b"acme/", b"nobody/")), 404, "nobody/kernels"),
        (post(server, "push", good[:-9]), 400, "malformed"),
        (post(server, "push", good.replace(b'"after"', b'"later"')), 400, "after"),
        (post(server, "push", good.replace(b"heads/main", rb"heads/\u0000")), 400, "ref"),
        (post(server, "push", b"[" * 100_000), 400, "malformed"),
    ]:
        assert (response.status_code, cause in response.json()["detail"]) == (status, True)
    assert server.get("/api/deliveries")["items"] == []


def test_with_no_secret_every_delivery_is_refused(server, repo):
    del server.env["LOCKSTEP_WEBHOOK_SECRET"]
    response = post(server, "push", project(server, repo).push().body, secret="")
    assert (response.status_code, "no webhook secret" in response.text) == (401, True)


def test_a_body_past_the_limit_is_refused_before_it_is_sent(server):
    port = int(server.url.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(
            b"POST /webhook HTTP/1.1\r\nHost: x\r\nX-Hub-Signature-256: x\r\n"
            b"Content-Length: 9999999999\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("spelling", [str.lower, str.upper])
def test_a_repositorys_name_has_no_letter_case(server, repo, spelling):
    body = project(server, repo, name="Acme/Kernels").push().body
    body = body.replace(b"Acme/Kernels", spelling("Acme/Kernels").encode())
    assert post(server, "push", body).json() == {"status": "stored"}


def test_real_deliveries_are_all_acknowledged(server, repo):
    repo.commit()
    paths = sorted(sample("samples/webhooks").glob("*.json"))
    payloads = [json.loads(path.read_bytes()) for path in paths]
    for name in {each["repository"]["full_name"] for each in payloads if "repository" in each}:
        server.add(repo, name)
    statuses = {
        path.stem: post(server, path.name.partition(".")[0], path.read_bytes()).json().get("status")
        for path in paths
    }
    assert set(statuses.values()) == {"stored", "ignored"}
    assert statuses["pull_request.opened"] == statuses["push.forced"] == "stored"
