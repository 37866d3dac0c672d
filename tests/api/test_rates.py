import random

from service.api import rates
from service.api.rates import Rates, network
from service.settings.server import ServerSettings
from tests.support.pipelines import project


def test_an_allowance_is_spent_and_refills_evenly():
    limit = Rates(120)
    assert [limit.take("a", 0) for _ in range(122)] == [0] * 120 + [0.5, 0.5]
    assert limit.take("b", 0) == 0
    assert [limit.take("a", 1) for _ in range(3)] == [0, 0, 0.5]
    assert sum(not limit.take("a", 9999) for _ in range(200)) == 120


def test_no_pattern_of_requests_beats_the_rate():
    chance, limit, now, served = random.Random(0), Rates(60), 0, 0
    for _ in range(5000):
        now += chance.expovariate(5)
        served += not limit.take("a", now)
    assert now + 58 < served <= now + 60


def test_only_so_many_callers_are_remembered(monkeypatch):
    monkeypatch.setattr(rates, "MOST_CALLERS", 3)
    limit = Rates(1)
    for name in "abacada":
        limit.take(name, 0)
    assert [bool(limit.take(name, 0)) for name in "ab"] == [True, False]


def test_one_machines_addresses_count_as_one():
    assert network("2001:db8::1") == network("2001:db8::ffff:2") != network("2001:db8:0:1::1")
    assert network("::ffff:192.0.2.1") == network("192.0.2.1") != network("192.0.2.2")


def test_callers_are_limited_apart_and_runners_and_github_never(server, repo):
    server.env["LOCKSTEP_REQUESTS_PER_MINUTE"] = "1"
    hub = project(server, repo)
    server.post("/api/repos/acme/kernels/builds")

    def twice(token=None, **headers):
        return [server.request("GET", "/api/repos", token, headers=headers) for _ in range(2)]

    behind_the_proxy = {"X-Forwarded-For": "192.0.2.1"}
    for served, refused in (twice(), twice(server.token("read")), twice(**behind_the_proxy)):
        assert (served.status_code, refused.status_code) == (200, 429)
        assert 0 < int(refused.headers["retry-after"]) <= 60
        assert "limit of 1 requests a minute" in refused.json()["detail"]

    token = server.token("runner")
    lease = server.scripted(token).take()
    assert [server.scripted(token).ask() for _ in range(5)] == [None] * 5
    assert all(lease.heartbeat().is_success for _ in range(5))
    assert {hub.ping().send(f"{server.url}/webhook").status_code for _ in range(5)} == {202}


def test_a_forwarded_address_is_believed_only_from_a_trusted_proxy(server):
    server.env |= {"LOCKSTEP_REQUESTS_PER_MINUTE": "1", "LOCKSTEP_TRUSTED_PROXIES": "192.0.2.9"}
    claimed = [{"X-Forwarded-For": f"192.0.2.{number}"} for number in (1, 2)]
    answers = [server.request("GET", "/api/repos", None, headers=each) for each in claimed]
    assert [each.status_code for each in answers] == [200, 429]


def test_zero_turns_the_limit_off():
    limit = Rates(ServerSettings(requests_per_minute=0).requests_per_minute)
    assert not any(limit.take("a", 0) for _ in range(10_000))
