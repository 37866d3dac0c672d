import pytest

from service.errors import LockstepError
from service.github.checks import Check
from service.github.client import GitHub, addresses
from service.github.errors import Refused, Unavailable
from service.github.webhook import parse


@pytest.mark.parametrize(
    ("site", "api"),
    [
        ("https://github.com", "https://api.github.com"),
        ("https://example.ghe.com", "https://api.example.ghe.com"),
        ("https://git.example.com:8443", "https://git.example.com:8443/api/v3"),
    ],
)
def test_either_address_gives_both(site, api):
    for typed in (site, api, f" {site.upper()}/\n", f"{api}/"):
        assert addresses(typed) == (site, api)


@pytest.mark.parametrize(
    "url",
    ["", "github.com", "https://a:b@github.com", "https://host:port", "https://github.com/o/r"],
)
def test_a_bad_address_is_refused(url):
    with pytest.raises(LockstepError, match="must look like"):
        addresses(url)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"app_id": 1}, "both its id and its private key"),
        ({"app_id": 1, "private_key": "/etc/key.pem"}, "not an unencrypted RSA key"),
        ({"token": "a\nb"}, "token holds"),
    ],
)
def test_bad_credentials_are_refused_at_once(github, options, cause):
    with pytest.raises(LockstepError, match=cause):
        GitHub(github.url, **options)


def test_credentials_work_as_people_save_them(github):
    assert GitHub(github.url, token=f"{github.token}\r\n").login() == github.login
    key = github.private_key
    for saved in (key.replace("\n", "\r\n"), key.replace("\n", "\\n"), f"\ufeff{key}", key.strip()):
        app = GitHub(github.url, app_id=f" {github.app_id}\n", private_key=saved)
        assert app.login() == github.app_login


@pytest.mark.parametrize("name", ["library", "a/b/c", "a/..", "a/b?x=1", "a/b\n"])
def test_a_bad_repository_name_is_refused(with_token, name):
    with pytest.raises(LockstepError, match="OWNER/REPO"):
        with_token.repository(name)


def test_a_public_repository_can_be_read_with_no_credentials(github, hub):
    remote = GitHub(github.url).repository(hub.name.lower())
    assert remote.describe().full_name == hub.name
    hub.private = True
    with pytest.raises(Refused) as raised:
        remote.describe()
    assert raised.value.missing


def test_work_that_needs_a_credential_says_how_to_give_one(github, hub):
    remote = GitHub(github.url).repository(hub.name)
    for work in (
        lambda: remote.keep_comment(1, "Done"),
        lambda: remote.keep_check("a" * 40, Check(name="lockstep", state="success", title="Done")),
        lambda: remote.permission("maintainer"),
    ):
        with pytest.raises(Refused, match="set LOCKSTEP_GITHUB_TOKEN"):
            work()


def test_permissions(hub, remote):
    hub.permissions |= {"owner": "admin", "triager": "read"}
    hub.private = True
    logins = ("owner", "maintainer", "triager", "visitor", "some-app[bot]")
    assert list(map(remote.permission, logins)) == ["write", "write", "read", "none", "none"]


def test_an_outage_is_not_taken_for_a_lack_of_permission(github, remote):
    github.fail("500", "/permission")
    with pytest.raises(Unavailable):
        remote.permission("maintainer")


def test_a_pull_request_reads_the_same_from_the_api_and_the_webhook(hub, remote):
    (opened,) = parse("pull_request", hub.open_pull("feature", fork=True).body)
    assert remote.pull_request(1) == opened.pull
    assert hub.commit_of(opened.pull.ref) == opened.pull.head_sha


def test_the_pull_request_that_was_merged_as_a_commit(hub, remote):
    hub.open_pull("feature")
    hub.close_pull(hub.open_pull("feature").number, merged_as="c" * 40)
    assert [(p.number, p.merged_as) for p in remote.pull_requests_of("c" * 40)] == [(2, "c" * 40)]


def test_a_plain_token_is_never_offered_to_a_runner(github, hub, with_token):
    remote = with_token.repository(hub.name)
    assert (remote.clone_token(), remote.mirror_token()) == (None, github.token)
