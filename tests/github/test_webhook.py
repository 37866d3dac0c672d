import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.github import events
from service.github.errors import BadSignature, Malformed
from service.github.webhook import parse, receive
from tests.support.programs import sample
from tests.support.standin.deliveries import signed

SAMPLES = {
    "check_run.rerequested": {"kind": "rerun", "key": "123456", "sender": "lbarcziova"},
    "check_suite.rerequested": {"kind": "rerun", "name": None, "key": None},
    "installation.created": None,
    "installation_repositories.added": None,
    "issue_comment.on-issue": None,
    "issue_comment.on-pr": None,  # another bot's command
    "merge_group.checks_requested": {
        "action": "checks_requested",
        "sha": "2ffea6db159f6b6c47a24e778fb9ef40cf6b1c7d",
        "base_branch": "main",
    },
    "ping": {"kind": "ping", "repository": "Octocoders/Hello-World"},
    "pull_request.closed": {"action": "closed", "open": False, "merged_as": None},
    "pull_request.edited-base": {"action": "retargeted", "base_branch": "4.3", "draft": True},
    "pull_request.opened": {"action": "opened", "number": 2, "fork": False, "open": True},
    "pull_request.synchronize-fork": {
        "action": "updated",
        "repository": "RedHatInsights/insights-core",
        "fork": True,
        "head_sha": "98c722169d72dfeacc7aee065cf807cad6b60352",
    },
    "push.branch": {"ref": "refs/heads/master", "sha": "199eddf46df50de8d02e99bf1c5fdb4101338224"},
    "push.branch-deleted": {"ref": "refs/heads/feature-branch", "sha": None},
    "push.forced": {"sha": "1f65bfd479dddb9453466feeaf4ac9249a2ac9df"},
    "push.tag": {"ref": "refs/tags/v0.0.1", "before": None},
}


def event(delivery):
    (only,) = receive(delivery.headers, delivery.body, delivery.standin.secret).events
    return only


def reparse(delivery):
    return parse(delivery.event, json.dumps(delivery.payload).encode())


def test_every_sample_has_an_expectation():
    assert {path.stem for path in sample("samples/webhooks").iterdir()} == SAMPLES.keys()


@pytest.mark.parametrize(("name", "expected"), SAMPLES.items())
def test_real_deliveries(name, expected):
    body = sample(f"samples/webhooks/{name}.json").read_bytes()
    delivery = receive(signed(name.partition(".")[0], body, "secret"), body, "secret")
    assert events.Delivery.model_validate_json(delivery.model_dump_json()) == delivery
    found = [e.model_dump() | e.model_dump().get("pull", {}) for e in delivery.events]
    assert [{key: e[key] for key in expected} for e in found] == ([expected] if expected else [])


def test_the_signature_that_github_documents_holds():
    headers = signed("star", b"", "") | {
        "X-Hub-Signature-256": "sha256="
        "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    }
    assert receive(headers, b"Hello, World!", "It's a Secret to Everybody").events == []
    with pytest.raises(BadSignature, match="same secret"):
        receive(headers, b"Hello, World?", "It's a Secret to Everybody")


@pytest.mark.parametrize("secret", [None, ""])
def test_no_secret_refuses_everything(secret):
    with pytest.raises(BadSignature, match="no webhook secret"):
        receive(signed("ping", b"{}", ""), b"{}", secret)


@pytest.mark.parametrize("signature", ["", "sha256=", "sha256=é", "sha1=" + "0" * 40])
def test_a_bad_signature_is_refused_before_the_body_is_read(signature):
    with pytest.raises(BadSignature):
        receive(signed("ping", b"{", "s") | {"X-Hub-Signature-256": signature}, b"{", "s")


@pytest.mark.parametrize(
    ("headers", "body", "cause"),
    [
        ({"X-GitHub-Event": ""}, b"{}", "X-GitHub-Event"),
        ({"X-GitHub-Delivery": "x" * 65}, b"{}", "X-GitHub-Delivery"),
        ({"Content-Type": "text/plain"}, b"{}", "Content-Type"),
        ({"Content-Type": "application/x-www-form-urlencoded"}, b"{}", "no payload field"),
        ({}, b'{"zen": ', "Invalid JSON"),
        ({}, b"", "Invalid JSON"),
        ({}, b"[" * 100_000, "Invalid JSON"),
        ({}, b"[]", "should be an object"),
    ],
    ids=range(8),
)
def test_an_unreadable_request_names_the_cause(headers, body, cause):
    with pytest.raises(Malformed, match=cause):
        receive(signed("ping", body, "s") | headers, body, "s")


def test_a_form_gives_the_same_event_as_json(hub):
    delivery = hub.open_pull("feature", title="a+b & c=d %20 µs")
    assert event(delivery.as_form()) == event(delivery)
    assert event(delivery).pull.title == "a+b & c=d %20 µs"
    delivery.headers["Content-Type"] = "Application/JSON; charset=utf-8"
    assert event(delivery).action == "opened"


def test_a_malformed_field_is_named(hub):
    delivery = hub.open_pull("feature")
    delivery.payload["pull_request"]["head"]["sha"] = "--output=x"
    with pytest.raises(Malformed, match=r"pull_request payload .* pull_request\.head\.sha"):
        reparse(delivery)
    push = hub.push()
    del push.payload["repository"]["full_name"]
    with pytest.raises(Malformed, match=r"repository\.full_name: Field required"):
        reparse(push)


def test_any_damaged_field_gives_an_event_or_a_clear_error(hub):
    deliveries = [
        hub.push(),
        hub.open_pull("feature"),
        hub.comment(1, "/lockstep run"),
        hub.rerun("a" * 40),
        hub.merge_group("feature"),
    ]

    @settings(max_examples=300, derandomize=True, deadline=None, database=None)
    @given(st.data())
    def damage(data):
        delivery = data.draw(st.sampled_from(deliveries))
        payload = node = json.loads(delivery.body)
        while isinstance(node[key := data.draw(st.sampled_from(sorted(node)))], dict) and node[key]:
            node = node[key]
        node[key] = data.draw(st.sampled_from([None, -1, 2**70, "", "a\0b", [], {}, True, 1.5]))
        try:
            found = parse(delivery.event, json.dumps(payload).encode())
        except Malformed as error:
            assert key in str(error)
        else:
            assert "\\u0000" not in events.Delivery(id="1", events=found).model_dump_json()

    damage()


def test_pushes(hub, repo):
    before, after = repo.git("rev-parse", "feature"), repo.commit()
    moved = event(hub.push("feature"))
    assert (moved.ref, moved.before, moved.sha) == ("refs/heads/feature", before, after)

    repo.git("tag", "--annotate", "--message", "Release", "v1")
    tag = hub.push("refs/tags/v1")
    assert tag.payload["after"] != after
    assert (event(tag).before, event(tag).sha) == (None, after)

    repo.git("tag", "--delete", "v1")
    assert event(hub.push("refs/tags/v1")).sha is None


def test_a_merge_queues_branch_is_not_also_a_push(hub):
    queued = event(hub.merge_group("feature"))
    assert (queued.sha, queued.base_sha) == (hub.commit_of("feature"), hub.commit_of("main"))
    assert reparse(hub.push(queued.ref)) == []
    assert event(hub.merge_group("feature", action="destroyed")).action == "destroyed"


def test_a_pull_requests_life(hub):
    life = [
        event(hub.open_pull("feature", fork=True, draft=True)),
        event(hub.update_pull(1)),
        event(hub.mark_ready(1, sender="maintainer")),
        event(hub.retarget(1, "feature", sender="maintainer")),
        event(hub.close_pull(1)),
        event(hub.reopen_pull(1, sender="maintainer")),
        event(hub.close_pull(1, merged_as="a" * 40)),
    ]
    assert [(e.action, e.pusher, e.pull.draft, e.pull.merged_as) for e in life] == [
        ("opened", "visitor", True, None),
        ("updated", "visitor", True, None),
        ("ready", None, False, None),
        ("retargeted", None, False, None),
        ("closed", None, False, None),
        ("reopened", None, False, None),
        ("closed", None, False, "a" * 40),
    ]


@pytest.mark.parametrize("source", [None, {"full_name": "visitor/Library.jl"}])
def test_opening_from_anothers_or_a_deleted_fork_does_not_vouch_for_it(hub, source):
    delivery = hub.open_pull("feature", sender="maintainer")
    delivery.payload["pull_request"]["head"]["repo"] = source
    (opened,) = reparse(delivery)
    assert opened.pull.fork and opened.pusher is None


@pytest.mark.parametrize("action", ["labeled", "edited", "something_new"])
def test_other_actions_are_ignored(hub, action):
    delivery = hub.open_pull("feature")
    delivery.payload |= {"action": action, "changes": {"title": {"from": "Old"}}}
    assert reparse(delivery) == []


def test_only_a_new_comment_on_a_pull_request_commands(hub):
    number = hub.open_pull("feature").number
    delivery = hub.comment(number, "/lockstep cancel")
    assert (event(delivery).number, event(delivery).sender) == (number, "maintainer")
    delivery.payload["action"] = "edited"
    assert reparse(delivery) == []
    issue = hub.add_issue("A question", "", "visitor")
    assert reparse(hub.comment(issue["number"], "/lockstep cancel")) == []
