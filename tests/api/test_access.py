"""Every route, the dashboard's too, against every kind of token."""

from urllib.parse import unquote

import pytest
from sqlalchemy import delete

from service.api import app
from service.api.access import COOKIE, PAGE_HEADER
from service.builds import signing_in
from service.store import tokens
from tests.support.routes import NEEDS, Site, served

KERNELS, OTHER = "acme/kernels", "acme/other"
WRITER = {"read", "upload", "write"}
EVERYTHING = WRITER | {"metrics", "admin"}
UNLIMITED = {"/health", "/ready", "/openapi.json", "/static/{name}", "/webhook"}


def test_every_route_has_a_rule(server):
    assert served(app.create(server.context)).keys() == NEEDS.keys(), "see tests/support/routes.py"


def callers(server, site):
    """For each: its headers, and what it may do in acme/kernels. None if its token is not valid."""

    def bearer(token):
        return {"Authorization": f"Bearer {token}"}

    def browser(cookie, own_page=True):
        return {"Cookie": f"{COOKIE}={cookie}"} | ({PAGE_HEADER: "1"} if own_page else {})

    def signed_in(scope, repo=None, **options):
        return browser(signing_in.with_token(server.context, server.token(scope, repo)), **options)

    def from_github(permission):
        site.hub.permissions[f"can-{permission}"] = permission
        return browser(signing_in.with_login(server.context, f"can-{permission}"))

    revoked = server.token("admin")
    revoked_browser = browser(signing_in.with_token(server.context, revoked))
    with server.database.write() as session:
        session.execute(delete(tokens.Token).filter_by(digest=tokens.digest(revoked)))
    server.post(f"/api/repos/{KERNELS}/builds", jobs=["bench"])
    ended = site.runner.take()
    ended.finish("failed")
    assert {each.value for each in tokens.Scope} == EVERYTHING | {"runner"}
    return {
        "nobody": ({}, set()),
        "made up": (bearer("lockstep_admin_0"), None),
        "revoked": (bearer(revoked), None),
        "lease": (bearer(site.lease.token), {"lease", "any lease"}),
        "ended lease": (bearer(ended.token), {"any lease"}),
        **{
            scope: (bearer(server.token(scope)), {scope})
            for scope in ("runner", "upload", "read", "metrics")
        },
        "write": (bearer(server.token("write")), WRITER),
        "admin": (bearer(server.admin), EVERYTHING),
        "read here": (bearer(server.token("read", KERNELS)), {"read"}),
        "upload here": (bearer(server.token("upload", KERNELS)), {"upload"}),
        "admin here": (bearer(server.token("admin", KERNELS)), WRITER),
        "runner elsewhere": (bearer(server.token("runner", OTHER)), {"runner"}),
        "upload elsewhere": (bearer(server.token("upload", OTHER)), set()),
        "admin elsewhere": (bearer(server.token("admin", OTHER)), set()),
        "browser, made up": (browser("lockstep_browser_0"), set()),
        "browser, revoked": (revoked_browser, set()),
        "browser, read": (signed_in("read"), {"read"}),
        "browser, admin": (signed_in("admin"), EVERYTHING),
        "browser, elsewhere": (signed_in("admin", OTHER), set()),
        "browser, sent by another site": (signed_in("write", own_page=False), {"read"}),
        "GitHub, stranger": (from_github("none"), set()),
        "GitHub, reader": (from_github("read"), {"read"}),
        "GitHub, admin": (from_github("admin"), WRITER),
    }


@pytest.mark.parametrize("private", [True, False], ids=["private", "public"])
def test_every_route_admits_exactly_those_who_may_use_it(server, repo, private):
    server.env["LOCKSTEP_LEASE_SECONDS"] = "3600"
    site = Site(server, repo, private)
    server.add(repo, OTHER, private=True)
    wrong = []
    everyone = callers(server, site)
    strangers = {name: everyone[name] for name in ("nobody", "made up", "admin elsewhere")}
    for (verb, route), need in sorted(NEEDS.items(), key=lambda each: each[0][0] != "GET"):
        asking = strangers if need == "read" and not private else everyone
        for name, (headers, may) in asking.items():
            if route == "/sign-out":  # it must not end the sign-in that later routes need
                headers = {PAGE_HEADER: "1"}
            valid = may is not None and "lease" not in name
            anyone = need == "nothing" or (need == "read" and not private)
            allowed = need in (may or ()) or (valid and anyone) or need == "no token looked at"
            # A body that is no JSON gets as far as the route, and then changes nothing.
            body = b'{"token": ""}' if route == "/sign-in" else b"0000" if verb != "GET" else b""
            response = server.request(
                verb,
                site.path(route),
                None,
                headers=headers,
                params=site.query(route),
                content=body,
            )
            status = response.status_code
            refused = status in (401, 403, 404) or (status, name) == (409, "ended lease")
            if route == "/sign-in" and verb == "POST":
                refused = status in (400, 403)
            works = status < 400 if need in ("read", "nothing") else status < 500
            if not (works and not refused if allowed else refused):
                wrong.append((verb, route, name, status))
            blind = private and not {"read", need} & (may or set())
            secrets = {"array/scan", "Tidy", site.last[:7], KERNELS}
            unasked = [each for each in secrets if each not in unquote(str(response.url))]
            if blind and any(secret in response.text for secret in unasked):
                wrong.append((verb, route, name, "leak"))
    assert wrong == []


def test_every_route_counts_towards_a_strangers_rate(server, repo):
    site = Site(server, repo)
    server.server.config.app.state.rates.take = lambda caller, now: 1
    for headers in ({PAGE_HEADER: "1"}, {PAGE_HEADER: "1", "Authorization": "Bearer made-up"}):
        served_anyway = {
            route
            for verb, route in NEEDS
            if server.request(
                verb, site.path(route), None, headers=headers, params=site.query(route)
            ).status_code
            != 429
        }
        assert served_anyway == UNLIMITED
