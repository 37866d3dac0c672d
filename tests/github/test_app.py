from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from service.git.mirror import Mirror
from service.git.repository import GitError
from service.github.app import MAX_ATTEMPTS
from service.github.client import GitHub
from service.github.errors import Refused
from tests.support.service import until
from tests.support.standin.deliveries import timestamp


def tokens_made(github):
    return sum(request.endswith("/access_tokens 201") for request in github.requests)


def test_threads_share_one_token(github, hub, with_app):
    with ThreadPoolExecutor(8) as pool:
        found = set(pool.map(lambda _: with_app.repository(hub.name).describe().private, range(24)))
    assert found == {False} and tokens_made(github) == 1


def test_a_token_near_its_end_is_replaced(github, hub, with_app):
    remote = with_app.repository(hub.name)
    github.token_seconds = 600
    assert remote.clone_token() != remote.clone_token()


def test_a_revoked_token_is_replaced_even_after_a_new_installation(github, hub, with_app):
    remote = with_app.repository(hub.name)
    remote.describe()
    github.grants.clear()
    hub.installation += 1
    assert remote.describe().full_name == hub.name
    assert tokens_made(github) == 2


def test_a_missing_installation_says_where_to_install(hub, with_app):
    hub.installation = None
    with pytest.raises(Refused, match=r"not installed on Example/Library\.jl.*/installations/new"):
        with_app.repository(hub.name).permission("maintainer")


def test_another_apps_id_is_refused(github):
    with pytest.raises(Refused, match="401"):
        GitHub(github.url, app_id=1, private_key=github.private_key).login()


def test_a_clone_token_reads_one_repository_and_writes_nothing(github, hub, with_app, tmp_path):
    hub.private = True
    sibling = github.add_repository("Example/Secret", hub.path, private=True)
    sibling.installation = hub.installation
    token = with_app.repository(hub.name).clone_token()

    Mirror(tmp_path / "mirror").fetch(hub.describe()["clone_url"], token=token)
    assert hub.commit_of("main").encode() in Mirror(tmp_path / "mirror").run("show-ref")
    with pytest.raises(GitError):
        Mirror(tmp_path / "other").fetch(sibling.describe()["clone_url"], token=token)
    assert github.grants[token].permissions == {"contents": "read", "metadata": "read"}


def test_missed_deliveries_are_asked_for_again_a_few_times(github, hub, with_app, dead_url):
    github.page_limit = 2
    old, first, arrived, second = (hub.push() for _ in range(4))
    for delivery in (old, first, arrived, arrived, second):
        delivery.miss(dead_url)
    assert hub.push().send(f"{github.url}/unknown").status_code == 404
    github.attempts[0]["delivered_at"] = timestamp(datetime.now(UTC) - timedelta(days=2))
    github.attempts[3]["status_code"] = 202
    since = datetime.now(UTC) - timedelta(days=1)

    for _ in range(MAX_ATTEMPTS - 1):
        expected = len(github.attempts) + 2
        assert with_app.app.redeliver_missed(since) == 2
        until(lambda count=expected: len(github.attempts) >= count, "both redeliveries")
    assert with_app.app.redeliver_missed(since) == 0
    assert github.redelivered == [first.id, second.id] * (MAX_ATTEMPTS - 1)
