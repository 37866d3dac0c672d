import contextlib
import random

import pytest

from service.github.errors import Refused, Unavailable
from service.github.marked import BODY_LIMIT
from service.reports import fitting


@pytest.fixture
def number(hub):
    return hub.open_pull("feature").number


def shown(hub, number):
    return [body.partition("\n")[2] for body in hub.comments(number)]


def test_one_comment_is_kept_up_to_date(hub, remote, number):
    first = remote.keep_comment(number, "Running")
    assert remote.keep_comment(number, "Half done") == first
    assert remote.keep_comment(number, "Done", first) == first
    assert shown(hub, number) == ["Done"]


def test_a_known_comment_that_is_not_listed_is_still_the_one(hub, remote, number):
    first = remote.keep_comment(number, "Running")
    hub.all_comments[first]["number"] = None
    assert remote.keep_comment(number, "Done", first) == first
    assert [comment["body"][-4:] for comment in hub.all_comments.values()] == ["Done"]


def test_a_comment_that_is_right_is_not_written_again(github, remote, number):
    remote.keep_comment(number, "Done\n")
    github.requests.clear()
    remote.keep_comment(number, "Done\n")
    assert [request.split()[0] for request in github.requests] == ["GET"]


def test_it_finds_its_comment_after_a_lost_reply_behind_pages_of_others(
    github, hub, remote, number
):
    for _ in range(230):
        hub.comment(number, "Any news?")
    github.fail("drop", "POST .*/comments")
    with pytest.raises(Unavailable):
        remote.keep_comment(number, "Running")
    assert shown(hub, number) == ["Running"]
    remote.keep_comment(number, "Done")
    assert shown(hub, number) == ["Done"]


def test_a_deleted_comment_comes_back(hub, remote, number):
    first = remote.keep_comment(number, "Running")
    del hub.all_comments[first]
    assert remote.keep_comment(number, "Done", first) != first
    assert shown(hub, number) == ["Done"]


def test_a_marker_that_another_wrote_or_we_quoted_is_not_our_comment(hub, remote, number):
    real = hub.all_comments.pop(remote.keep_comment(number, "Running"))
    pasted = hub.add_comment(number, real["body"], "visitor")
    quoted = hub.add_comment(number, f"> {real['body']}\n\nOdd.", real["user"]["login"])
    assert remote.keep_comment(number, "Done") not in (pasted["id"], quoted["id"])
    assert "Running" in pasted["body"] and "Running" in quoted["body"]
    assert len(hub.thread(number)) == 3


def test_a_refused_edit_makes_a_new_comment_only_after_a_change_of_account(
    github, hub, with_token, with_app, number
):
    before, after = with_token.repository(hub.name), with_app.repository(hub.name)
    first = before.keep_comment(number, "Running")
    github.fail("forbidden", "PATCH", times=None)
    with pytest.raises(Refused):
        before.keep_comment(number, "Done", first)
    after.keep_comment(number, "Done", first)
    assert shown(hub, number) == ["Running", "Done"]


def test_a_second_copy_is_removed(hub, remote, number):
    first = hub.all_comments[remote.keep_comment(number, "Running")]
    second = hub.add_comment(number, first["body"], first["user"]["login"])
    assert remote.keep_comment(number, "Done", second["id"]) == first["id"]
    assert shown(hub, number) == ["Done"]


def test_keys_keep_comments_apart(hub, remote, number):
    for key in ("report", "report-2", "a --> b", "report"):
        remote.keep_comment(number, key, key=key)
    assert shown(hub, number) == ["report", "report-2", "a --> b"]
    assert all(body.partition("\n")[0].count("-->") == 1 for body in hub.comments(number))


def test_text_within_the_budget_is_whole_and_more_is_cut(hub, remote, number):
    remote.keep_comment(number, "µ" * fitting.LIMIT)
    assert shown(hub, number) == ["µ" * fitting.LIMIT]
    remote.keep_comment(number, "µ" * 100_000)
    (body,) = hub.comments(number)
    assert len(body) == BODY_LIMIT and body.endswith("(cut to fit GitHub's limit)")


def test_a_comment_on_no_pull_request_is_refused(remote):
    with pytest.raises(Refused, match="issues/9/comments with 404"):
        remote.keep_comment(9, "Done")


def test_a_command_is_answered_once(hub, remote, number):
    command = hub.comment(number, "/lockstep run").payload["comment"]["id"]
    for _ in range(2):
        remote.reply(number, command, "No such job")
        remote.react(command, "confused")
    assert shown(hub, number) == ["No such job"]
    assert hub.reactions == [(command, "confused")]
    del hub.all_comments[command]
    remote.react(command, "+1")
    assert len(hub.reactions) == 1


def test_one_issue_is_kept_current_and_closed(github, hub, remote):
    github.fail("drop", "POST .*/issues$")
    with pytest.raises(Unavailable):
        remote.keep_issue("drift", "numpy moved", "2.1 to 2.2")
    number = remote.keep_issue("drift", "numpy moved again" + "!" * 300, "2.1 to 2.3")
    (issue,) = hub.issues.values()
    assert issue["title"].startswith("numpy moved again") and issue["body"].endswith("2.1 to 2.3")

    github.fail("500", "PATCH")
    with pytest.raises(Unavailable):
        remote.close_issue("drift", "It passes again")
    for _ in range(2):
        remote.close_issue("drift", "It passes again")
    assert issue["state"] == "closed"
    assert shown(hub, number) == ["It passes again"]
    assert remote.keep_issue("drift", "scipy moved", "") != number


def test_another_persons_issue_is_left_alone(hub, remote):
    ours = hub.issues.pop(remote.keep_issue("drift", "numpy moved", "text"))
    theirs = hub.add_issue(ours["title"], ours["body"], "visitor")
    remote.close_issue("drift", "Fixed")
    assert theirs["state"] == "open"


@pytest.mark.parametrize("seed", range(3))
def test_no_run_of_faults_makes_a_second_comment(github, hub, remote, number, seed):
    github.fail_at_random(seed, 0.4, ("500", "429", "down", "drop", "drop"))
    chance, known = random.Random(seed), None
    for version in range(40):
        with contextlib.suppress(Unavailable):
            known = remote.keep_comment(number, str(version), known)
            assert shown(hub, number) == [str(version)]
        assert len(hub.comments(number)) <= 1
        if chance.random() < 0.3:
            known = None  # the server died before it stored the id
        if chance.random() < 0.3:
            hub.all_comments.clear()
    github.recover()
    remote.keep_comment(number, "Done", known)
    assert shown(hub, number) == ["Done"]
