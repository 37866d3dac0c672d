"""No input to any route is a server error."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from service.api.access import PAGE_HEADER
from service.api.waiting import WaitingRoom
from tests.support.pipelines import project
from tests.support.postgres import on_both, on_postgres
from tests.support.routes import NEEDS, Site, served

EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "3")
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


@pytest.fixture
def site(server, repo, monkeypatch):
    async def at_once(room, runner):
        return None

    server.env |= {"LOCKSTEP_LEASE_SECONDS": "3600", "LOCKSTEP_REQUESTS_PER_MINUTE": "0"}
    made = Site(server, repo)
    monkeypatch.setattr(WaitingRoom, "wait", at_once)  # a valid request may ask to wait a minute
    return made


@on_postgres
def test_no_bad_input_is_a_server_error(server, site):
    """The dashboard and git's routes too, which the OpenAPI description leaves out."""
    from fastapi.dependencies.utils import get_flat_params

    chance, failed = random.Random(0), []
    tokens = {"runner": server.token("runner"), "lease": site.lease.token}
    routes = served(server.server.config.app)
    for verb, route in sorted(routes, key=lambda each: each[1].endswith(("cancel", "result"))):
        token = tokens.get(NEEDS[verb, route].removeprefix("any "), True)
        query, dependant = site.query(route), getattr(routes[verb, route], "dependant", None)
        tried = [(site.path(route), query, body) for body in BODIES if verb != "GET"]
        for parameter in get_flat_params(dependant) if dependant else []:
            for value in [*chance.sample(NASTY, 2), "a\0b", "9" * 30, "2147483647"]:
                given = {parameter.alias: value}
                tried.append((site.path(route, **given), query | given, b""))
        for path, query, body in tried:
            options = {"params": query, "content": body, "headers": {PAGE_HEADER: "1"}}
            if server.request(verb, path, token, **options).status_code >= 500:
                failed.append((verb, path[:100], str(query)[:200], body[:50]))
    assert failed == []


@on_postgres
def test_schemathesis_finds_nothing(server, site, tmp_path):
    """Ids and names are those of real rows, so that what it makes up gets past the first 404."""
    known = {name: site.values[name] for name in site.values.keys() - {"kind", "side"}}
    (tmp_path / "schemathesis.toml").write_text(
        "\n".join(
            [
                f'headers = {{ Authorization = "Bearer {server.admin}" }}',
                "[parameters]",
                *(f'"path.{name}" = {value!r}' for name, value in known.items()),
                f'"query.commit" = "{site.last}"',
                *(
                    f'[[operations]]\ninclude-path-regex = "^/api/{part}/"\n'
                    f'headers = {{ Authorization = "Bearer {token}" }}'
                    for part, token in [
                        ("runner", server.token("runner")),
                        ("attempt", site.lease.token),
                    ]
                ),
            ]
        )
    )
    options = {
        "checks": "not_a_server_error,response_schema_conformance",
        "phases": "coverage,fuzzing" if "FUZZ_EXAMPLES" in os.environ else "fuzzing",
        "max-examples": EXAMPLES,
        "max-redirects": 0,
        "request-timeout": 120,
        "seed": 0,
        "suppress-health-check": "all",
    }
    done = subprocess.run(
        [Path(sys.executable).with_name("st"), "run", f"{server.url}/openapi.json"]
        + [f"--{name}={value}" for name, value in options.items()],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "*"},
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0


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
