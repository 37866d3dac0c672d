import httpx
import pytest
from sqlalchemy import delete, select, update

from service.store.sign_ins import SignIn
from service.store.tokens import Token
from tests.support.dashboard import ROOT
from tests.support.pipelines import project
from tests.support.postgres import on_both

OWN_PAGE = {"X-Lockstep-Page": "1", "Sec-Fetch-Site": "same-origin"}
SUBMIT = f"/api{ROOT}/builds"


@pytest.fixture
def hub(server, repo, github):
    server.env["LOCKSTEP_GITHUB_CLIENT_ID"] = github.client_id
    server.env["LOCKSTEP_GITHUB_CLIENT_SECRET"] = github.client_secret
    return project(server, repo, private=True)


@pytest.fixture
def visitor(server, hub):
    with httpx.Client(base_url=server.url, trust_env=False, follow_redirects=True) as client:
        yield client


def sign_in(visitor, token, headers=OWN_PAGE):
    return visitor.post("/sign-in", json={"token": token}, headers=headers)


def execute(server, statement):
    with server.database.write() as session:
        session.execute(statement)


@on_both
@pytest.mark.parametrize("ending", ["sign out", "revoke", "expire"])
def test_a_token_signs_in_until_it_ends(server, visitor, ending):
    assert visitor.get(ROOT).status_code == 404
    cookie = sign_in(visitor, f" {server.token('write')}\n").headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert visitor.get(ROOT).status_code == 200
    kept = visitor.cookies["lockstep_session"]
    with server.database.read() as session:
        assert session.scalar(select(SignIn.digest)) != kept
    if ending == "sign out":
        visitor.post("/sign-out", headers=OWN_PAGE)
    else:
        execute(
            server, delete(Token) if ending == "revoke" else update(SignIn).values(expires_at=1)
        )
    assert visitor.get(ROOT, headers={"Cookie": f"lockstep_session={kept}"}).status_code == 404


def test_only_a_token_that_reads_signs_in(server, visitor):
    assert "unknown or revoked" in sign_in(visitor, "lockstep_admin_0").text
    assert "cannot read" in sign_in(visitor, server.token("runner")).text
    sign_in(visitor, server.token("read"))
    assert visitor.post(SUBMIT, headers=OWN_PAGE).status_code == 403


def test_another_site_can_do_nothing_with_the_cookie(server, visitor):
    token = server.token("write")
    sign_in(visitor, token)
    for site in ("cross-site", "same-site"):
        for headers in ({}, OWN_PAGE | {"Sec-Fetch-Site": site}):
            assert sign_in(visitor, token, headers).status_code == 403
            assert visitor.post("/sign-out", headers=headers).status_code == 403
            assert visitor.post(SUBMIT, headers=headers).status_code == 403
    asking = {"Origin": "https://other.invalid", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in visitor.options(SUBMIT, headers=asking).headers
    assert server.builds() == []
    assert visitor.post(SUBMIT, headers=OWN_PAGE).status_code == 201


def test_someone_from_github_may_do_what_github_lets_them(server, visitor, hub, github, repo):
    server.add(repo, "acme/other", private=True)
    github.browsing_as, hub.permissions["guest"] = "guest", "write"
    assert visitor.get("/sign-in/github/start", params={"next": ROOT}).url.path == ROOT
    assert visitor.post(SUBMIT, headers=OWN_PAGE).json()["actor"] == "guest"
    assert [each["name"] for each in visitor.get("/api/repos").json()["items"]] == [hub.name]
    assert visitor.get("/api/runners").status_code == 403
    assert visitor.post("/api/repos/acme/other/builds", headers=OWN_PAGE).status_code == 404

    for permission, reading, writing in ("read", 200, 403), ("none", 404, 404):
        hub.permissions["guest"] = permission
        execute(server, update(SignIn).values(granted_until=0))
        assert visitor.get("/builds/1").status_code == reading
        assert visitor.post("/api/builds/1/cancel", headers=OWN_PAGE).status_code == writing


def test_a_sign_in_begun_in_another_browser_is_refused(visitor):
    to_github = visitor.get("/sign-in/github/start", follow_redirects=False).headers["location"]
    visitor.cookies.clear()
    assert visitor.get(to_github).status_code == 403
    assert "lockstep_session" not in visitor.cookies


@pytest.mark.parametrize("target", ["//other.invalid", "/\\other.invalid", "/\t/a", "javascript:1"])
def test_signing_in_never_leads_to_another_site(visitor, target):
    assert 'data-then="/"' in visitor.get("/sign-in", params={"next": target}).text
