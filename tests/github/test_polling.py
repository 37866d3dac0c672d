import json
import subprocess

import pytest

from service.github.errors import Unavailable
from service.github.polling import poll
from service.github.webhook import parse


class Poller:
    def __init__(self, remote):
        self.remote = remote
        found, self.cursor = poll(remote, None)
        assert found == []

    def deliveries(self):
        found, self.cursor = poll(self.remote, json.loads(json.dumps(self.cursor)))
        return found

    def events(self):
        return [event for delivery in self.deliveries() for event in delivery.events]


@pytest.fixture
def remote(with_token, hub):
    return with_token.repository(hub.name)


def make_tags(hub, numbers):
    lines = "".join(f"create refs/tags/v{number:03} main\n" for number in numbers)
    subprocess.run(
        ["git", "update-ref", "--stdin"], input=lines, text=True, cwd=hub.path, check=True
    )


def test_it_finds_what_the_webhooks_say(hub, repo, remote):
    poller = Poller(remote)

    def same_as(*deliveries):
        told = [event for d in deliveries for event in parse(d.event, d.body)]
        anonymous = [
            e if e.kind == "command" else e.model_copy(update={"sender": None}) for e in told
        ]
        assert told and [e.model_dump() for e in poller.events()] == [
            e.model_dump() for e in anonymous
        ]

    same_as(hub.open_pull("feature", fork=True, draft=True), hub.comment(1, "/lockstep approve"))
    repo.commit()
    same_as(hub.push("feature"), hub.update_pull(1))
    same_as(hub.mark_ready(1))
    repo.git("branch", "release/1", "main")
    same_as(hub.push("release/1"), hub.retarget(1, "release/1"))
    repo.git("tag", "--annotate", "--message", "Release", "v1")
    same_as(hub.push("refs/tags/v1"))
    same_as(hub.merge_group("feature", base="release/1"))
    same_as(hub.merge_group("feature", base="release/1", action="destroyed"))
    repo.git("branch", "--delete", "release/1")
    same_as(hub.push("release/1"), hub.close_pull(1, merged_as="c" * 40))
    assert poller.events() == []


def test_the_past_is_not_replayed(hub, remote):
    hub.comment(hub.open_pull("feature").number, "/lockstep run")
    poller = Poller(remote)
    hub.comment(1, "Thanks")
    hub.comment(hub.add_issue("A question", "", "visitor")["number"], "/lockstep run")
    assert poller.events() == []


def test_a_quiet_repository_costs_none_of_the_rate_limit(github, hub, with_app):
    make_tags(hub, range(150))
    hub.comment(hub.open_pull("feature").number, "Thanks")
    poller = Poller(with_app.repository(hub.name))
    github.requests.clear()
    assert poller.events() == []
    assert [request.split()[-1] for request in github.requests] == ["304"] * 5


def test_a_ref_behind_a_full_unchanged_page_is_found(hub, remote):
    make_tags(hub, range(100))
    poller = Poller(remote)
    make_tags(hub, [100])
    assert [event.ref for event in poller.events()] == ["refs/tags/v100"]


def test_commands_are_found_in_order_behind_pages_of_talk(hub, remote):
    hub.open_pull("feature")
    poller = Poller(remote)
    for body in ["/lockstep cancel", *["Any news?"] * 250, "/lockstep run"]:
        hub.comment(1, body)
    assert [event.verb for event in poller.events()] == ["cancel", "run"]
    assert poller.events() == []


def test_our_own_comment_commands_nothing(hub, remote):
    hub.open_pull("feature")
    poller = Poller(remote)
    remote.keep_comment(1, "/lockstep approve")
    assert poller.events() == []


def test_an_edited_comment_commands_nothing(hub, remote):
    hub.open_pull("feature")
    poller = Poller(remote)
    hub.add_comment(1, "/lockstep accept", "maintainer")["updated_at"] = "2100-01-01T00:00:00Z"
    assert poller.events() == []


def test_a_failed_poll_loses_nothing(github, hub, remote):
    poller = Poller(remote)
    hub.comment(hub.open_pull("feature").number, "/lockstep run")
    github.fail("500", "/tags")
    with pytest.raises(Unavailable):
        poller.events()
    assert [event.kind for event in poller.events()] == ["pull_request", "command"]


def test_a_pull_request_that_vanishes_is_closed(hub, remote):
    hub.open_pull("feature")
    poller = Poller(remote)
    hub.pulls.clear()
    assert [(event.action, event.pull.open) for event in poller.events()] == [("closed", False)]


def test_ids_repeat_only_when_the_poll_does(hub, repo, remote):
    poller, ids = Poller(remote), set()
    for target in ("feature", "feature~", "feature"):
        repo.git("branch", "--force", "main", target)
        unsaved, _ = poll(remote, poller.cursor)
        assert poller.deliveries() == unsaved
        ids |= {delivery.id for delivery in unsaved}
    assert len(ids) == 3
