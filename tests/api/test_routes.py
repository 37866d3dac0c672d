"""What holds for every route, found through the OpenAPI description."""

import random
import re
from urllib.parse import quote

import pytest

from tests.support.pipelines import project
from tests.support.postgres import on_both, on_postgres

REFUSED = (401, 403, 404)
SOUND = {"offset": "0", "kind": "artifact", "path": "file", "commit": "a" * 40, "job": "test"}
OPEN = {"/health", "/api/repos"}
SUBMIT = "/api/repos/acme/kernels/builds"
NASTY = ["\0", "a\0b", "", "-1", "0", "9" * 30, "2147483648", "1e999", "NaN", "--all", "é" * 3000]
BODIES = [
    *(b"", b"\xff", b"[]", b"[" * 60_000, b"{" + b" " * 70_000 + b"}"),
    *(
        rb'{"ref": "\u0000"}',
        rb'{"ref": "\ud800"}',
        rb'{"base": "--all"}',
        rb'{"jobs": ["\u0000"]}',
    ),
    *(rb'{"job": "\u0000"}', rb'{"schedule": "\u0000"}', rb'{"reason": "\u0000"}'),
    rb'{"name": "\u0000", "tags": ["\u0000"], "gpus": 99999999999999999999999, "fault": "\u0000"}',
    b'{"name": "a", "wait": NaN}',
]


@pytest.fixture
def lease(server, repo):
    """Of job 1 of build 1, in a private repository, with file 1."""
    project(server, repo, private=True)
    server.add(repo, "acme/other", private=True)
    server.post(SUBMIT)
    lease = server.scripted().take()
    lease.upload("artifact", "file", b"private")
    return lease


def routes(server):
    described = server.get("/openapi.json")["paths"]
    return [(verb.upper(), path, each[verb]) for path, each in described.items() for verb in each]


def sound(operation):
    """A query that passes validation, so that the route itself answers."""
    return {
        p["name"]: SOUND[p["name"]] for p in operation.get("parameters", []) if p["name"] in SOUND
    }


def filled(path, /, **values):
    values = {"owner": "acme", "name": "kernels"} | values
    return re.sub(r"{(\w+)}", lambda found: quote(values.get(found[1], "1"), safe=""), path)


def test_a_private_repository_is_closed_to_every_other_kind_of_token(server, lease):
    outsiders = {
        "none": None,
        "made up": "lockstep_admin_0",
        "runner": server.token("runner"),
        "upload": server.token("upload"),
        "lease": lease.token,
        "elsewhere": server.token("admin", "acme/other"),
    }
    own = {"runner": "/api/runner/", "lease": "/api/attempt/", "upload": "/uploads"}
    for verb, path, operation in routes(server):
        for kind, token in outsiders.items():
            if path not in OPEN and own.get(kind, "\0") not in path:
                response = server.request(verb, filled(path), token=token, params=sound(operation))
                assert response.status_code in REFUSED, (verb, path, kind)
    for token in outsiders.values():
        assert "kernels" not in server.request("GET", "/api/repos", token=token).text


def test_a_read_token_changes_nothing(server, lease):
    token = server.token("read", "acme/kernels")
    assert server.request("GET", "/api/jobs/1/files/1", token=token).content == b"private"
    for verb, path, operation in routes(server):
        if verb != "GET":
            response = server.request(verb, filled(path), token=token, params=sound(operation))
            assert response.status_code in REFUSED, path


def test_a_public_repository_is_read_by_anyone_and_changed_by_nobody(server, repo):
    project(server, repo)
    server.post(SUBMIT)
    assert server.request("GET", "/api/builds/1/report", token=None).is_success
    for verb, path, operation in routes(server):
        if verb != "GET":
            response = server.request(verb, filled(path), token=None, params=sound(operation))
            assert response.status_code in REFUSED, path


@on_postgres
def test_no_bad_input_is_a_server_error(server, lease):
    chance, runner = random.Random(0), server.token("runner")
    for verb, path, operation in sorted(routes(server), key=lambda route: "cancel" in route[1]):
        token = lease.token if "/attempt/" in path else runner if "/runner/" in path else True
        tried = [(filled(path), sound(operation), body) for body in BODIES if verb != "GET"]
        for parameter in operation.get("parameters", []):
            for value in [*chance.sample(NASTY, 3), "a\0b", "9" * 30]:
                given = {parameter["name"]: value}
                tried.append((filled(path, **given), sound(operation) | given, b""))
        for url, query, body in tried:
            response = server.request(verb, url, token=token, params=query, content=body)
            assert response.status_code < 500, (verb, url, query, body[:50])


@on_both
def test_a_result_with_odd_values_is_stored(server, lease):
    assert lease.finish("failed", exit_status=10**30, message="a\0b").is_success
    assert server.report({"id": 1})["jobs"][0]["reason"] == "a\ufffdb"


def test_uploads_past_their_limits_are_refused(server, lease, monkeypatch):
    monkeypatch.setattr("service.api.runners.MAX_FILE_BYTES", 100)
    monkeypatch.setattr("service.builds.attempts.MAX_FILES", 2)
    assert lease.upload("artifact", "unannounced", iter([b"x" * 60] * 2)).status_code == 413
    assert [lease.upload("artifact", name, b"x").status_code for name in "ab"] == [204, 413]
    assert lease.upload("artifact", "../out", b"x").status_code == 400
    assert lease.log(b"xx", offset=64 * 2**20 - 1).status_code == 413


def test_pages_hold_every_row_once(server, repo):
    project(server, repo)
    made = [server.post(SUBMIT)["id"] for _ in range(5)]
    path, seen = f"{SUBMIT}?limit=2&branch=main", []
    while path:
        page = server.request("GET", path).json()
        seen, path = seen + [build["id"] for build in page["items"]], page["next"]
        server.post(SUBMIT)
    assert seen == made[::-1]
