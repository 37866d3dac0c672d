from datetime import UTC, datetime

import pytest

from service.github.checks import Check
from service.github.client import GitHub
from service.github.errors import Refused, Unavailable
from service.github.payloads import Pull
from tests.support.standin.server import StandIn


def wait_after(request):
    """The least and the most seconds that the error can have asked us to wait."""
    start = datetime.now(UTC)
    with pytest.raises(Unavailable) as raised:
        request()
    retry_at = raised.value.retry_at
    return (retry_at - datetime.now(UTC)).total_seconds(), (retry_at - start).total_seconds()


@pytest.mark.parametrize("fault", ["500", "down", "drop", "html"])
def test_an_outage_is_worth_another_try(github, hub, remote, fault):
    github.fail(fault)
    least, most = wait_after(remote.describe)
    assert least <= 1 <= most
    assert remote.describe().full_name == hub.name


def test_a_github_that_is_not_listening_is_an_outage(dead_url):
    client = GitHub(dead_url, token="ghp_any")
    with pytest.raises(Unavailable, match=r"127\.0\.0\.1 did not answer GET /api/v3/user"):
        client.login()


@pytest.mark.parametrize(("fault", "seconds"), [("403", 300), ("429", 300), ("secondary", 60)])
def test_a_rate_limit_is_obeyed(github, remote, fault, seconds):
    remote.describe()
    github.fail(fault, wait=300)
    least, most = wait_after(remote.describe)
    assert least <= seconds and seconds - 30 <= most
    github.requests.clear()
    assert wait_after(remote.describe)[0] <= least
    assert github.requests == []


def test_waits_double_while_writes_fail_and_start_over_after_one_works(github, hub, remote):
    def publish():
        remote.describe()
        remote.keep_check("a" * 40, Check(name="lockstep", state="running", title="Running"))

    for _ in range(2):
        github.fail("500", "(POST|PATCH) /repos", times=9)
        for seconds in (1, 2, 4, 8, 16, 32, 64, 120, 120):
            least, most = wait_after(publish)
            assert least <= seconds <= most
        publish()


def test_a_refusal_is_permanent_and_keeps_the_token_out_of_its_message(github, hub):
    with pytest.raises(Refused, match="401: Bad credentials") as raised:
        GitHub(github.url, token="ghp_revoked").repository(hub.name).describe()
    assert "ghp_revoked" not in str(raised.value)


def test_a_missing_permission_is_named(github, hub, with_token):
    del github.grants[github.token].permissions["statuses"]
    with pytest.raises(Refused, match="needs the permission statuses=write"):
        with_token.repository(hub.name).keep_check(
            "a" * 40, Check(name="a", state="error", title="")
        )


def open_pulls(remote):
    return [pull.number for pull in remote.rest.items(Pull, "/pulls", state="open")]


def test_every_page_is_read(github, hub, remote):
    github.page_limit = 2
    for _ in range(6):
        hub.open_pull("feature")
    hub.close_pull(3)
    assert open_pulls(remote) == [6, 5, 4, 2, 1]


def test_writes_follow_a_renamed_repository(github, hub, with_token):
    remote, number = with_token.repository(hub.name), hub.open_pull("feature").number
    github.rename(hub, "Example/Renamed.jl")
    remote.keep_comment(number, "Done", remote.keep_comment(number, "Running"))
    assert [body.endswith("Done") for body in hub.comments(number)] == [True]


def test_the_token_never_follows_a_link_elsewhere(github, hub, with_token):
    remote = with_token.repository(hub.name)
    github.page_limit = 1
    hub.open_pull("feature")
    hub.open_pull("feature")
    with StandIn() as other:
        github.links_to = other.url
        with pytest.raises(Refused, match="not the configured GitHub"):
            open_pulls(remote)
        github.rename(hub, "Example/Renamed.jl")
        with pytest.raises(Refused, match="not the configured GitHub"):
            remote.describe()
    assert other.requests == []
