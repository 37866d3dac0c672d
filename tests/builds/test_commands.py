import time

import pytest

from service.builds import commands
from tests.support.pipelines import BENCH, ONE_JOB, branch, project
from tests.support.postgres import on_both
from tests.support.service import measurement


def opened(server, repo):
    hub = project(server, repo, BENCH)
    head = branch(repo)
    return hub, head, server.deliver(hub.open_pull("change")).number


@on_both
def test_accepting_a_regression_records_who_and_lets_it_merge(server, repo):
    hub, head, number = opened(server, repo)
    server.deliver(hub.comment(number, "/lockstep accept"))
    assert any("has not ended" in text for text in hub.comments(number))
    runner = server.scripted()
    runner.take().finish(measurement=measurement(scan=1.5))
    server.deliver(hub.comment(number, "/lockstep accept", "visitor"))
    server.published()
    assert hub.checks(head) == {"lockstep": "failure"}

    server.deliver(hub.comment(number, "/lockstep accept for accuracy"))
    comment = server.final_comment(hub, number)
    assert "maintainer" in comment and "for accuracy" in comment
    assert hub.checks(head) == {"lockstep": "success"}

    repo.commit(message="Merge")
    server.deliver(hub.merge_group("change"))
    runner.take().finish(measurement=measurement(scan=1.5))
    assert server.concluded(server.builds()[-1])["conclusion"] == "neutral"


def test_cancel_then_run(server, repo):
    hub, _, number = opened(server, repo)
    runner = server.scripted()
    lease = runner.take()
    server.deliver(hub.comment(number, "/lockstep cancel", "visitor"))
    assert lease.heartbeat().json() == {"cancel": False}
    server.deliver(hub.comment(number, "/lockstep cancel"))
    assert lease.heartbeat().json() == {"cancel": True}
    lease.finish("cancelled")
    assert "cancelled by maintainer" in server.final_comment(hub, number)
    assert runner.ask() is None

    command = server.deliver(hub.comment(number, "/lockstep run BENCH"))
    runner.take().finish(measurement=measurement(scan=1))
    server.deliver(command.as_form())  # the same comment under another delivery id
    assert server.concluded(server.builds()[0])["conclusion"] == "success"


def test_a_mistake_gets_a_reply_and_a_stranger_gets_none(server, repo):
    hub, _, number = opened(server, repo)
    server.published()
    for text in ("/lockstep run bnech", "/lockstep dance"):
        server.deliver(hub.comment(number, text, "visitor"))
        server.deliver(hub.comment(number, text))
    _, unknown_job, usage = hub.comments(number)
    assert "bnech" in unknown_job and "bench" in unknown_job
    assert "/lockstep cancel" in usage


def test_run_builds_a_pull_request_from_before_the_repository_was_added(server, repo):
    hub = project(server, repo)
    head = branch(repo)
    server.deliver(hub.comment(hub.open_pull("change").number, "/lockstep run"))
    assert server.scripted().take().head.commit == head


def test_an_app_has_check_runs_that_can_be_run_again(server, repo):
    server.use_app()
    hub, head, number = opened(server, repo)
    runner = server.scripted()
    lease = runner.take()
    assert server.github.grant_of(lease.clone_token).allows(hub, "contents", "read")
    assert not server.github.grant_of(lease.clone_token).allows(hub, "issues", "write")
    lease.finish(measurement=measurement(scan=1.5))
    server.final_comment(hub, number)
    assert (hub.checks(head), hub.statuses) == ({"lockstep": "failure"}, [])

    server.deliver(hub.rerun(head, "lockstep", sender="visitor"))
    assert runner.ask() is None
    server.deliver(hub.rerun(head, "lockstep"))
    runner.take().finish(measurement=measurement(scan=1))
    server.final_comment(hub, number)
    assert hub.checks(head) == {"lockstep": "success"}


@pytest.mark.parametrize("verb", ["accept", "cancel"])
def test_a_late_command_leaves_a_newer_build_alone(server, repo, verb):
    hub, head, number = opened(server, repo)
    if verb == "accept":
        server.scripted().take().finish(measurement=measurement(scan=1.5))
    comment = hub.add_comment(number, f"/lockstep {verb}", "maintainer")
    comment["created_at"] = "2020-01-01T00:00:00Z"
    issue = hub.as_issue(number)
    server.deliver(hub.delivery("issue_comment", action="created", issue=issue, comment=comment))
    server.published()
    assert hub.checks(head) == {"lockstep": "failure" if verb == "accept" else "pending"}
    assert any("a newer commit" in text for text in hub.comments(number))


def test_a_late_acceptance_covers_no_result_that_came_after_it(server, repo, monkeypatch):
    hub, head, number = opened(server, repo)
    written_at = time.time()
    monkeypatch.setattr(commands, "_time", lambda _: written_at)  # GitHub's has whole seconds
    late = hub.comment(number, "/lockstep accept")
    server.scripted().take().finish(measurement=measurement(scan=1.5))
    server.deliver(late)
    server.published()
    assert hub.checks(head) == {"lockstep": "failure"}
    assert any("bench has run since" in text for text in hub.comments(number))


@pytest.mark.parametrize("more", ["run again", "ready"])
def test_an_acceptance_covers_no_later_run(server, repo, more):
    hub = project(server, repo, BENCH + '[jobs.slow]\nbenchmarks = "slow"\ndrafts = false')
    head = branch(repo)
    number = server.deliver(hub.open_pull("change", draft=True)).number
    runner = server.scripted()
    runner.take().finish(measurement=measurement(scan=1.1))
    server.deliver(hub.comment(number, "/lockstep accept"))
    again = more == "run again"
    server.deliver(hub.comment(number, "/lockstep run bench") if again else hub.mark_ready(number))
    runner.take().finish(measurement=measurement(scan=3))
    server.final_comment(hub, number)
    assert hub.checks(head) == {"lockstep": "failure"}


def test_leave_to_skip_a_job_is_none_to_regress_it_in_the_merge_queue(server, repo):
    hub = project(server, repo, BENCH)
    branch(repo, message="Harmless [skip ci]")
    number = server.deliver(hub.open_pull("change")).number
    server.deliver(hub.comment(number, "/lockstep accept"))
    repo.commit(message="Merge")
    server.deliver(hub.merge_group("change"))
    server.scripted().take().finish(measurement=measurement(scan=1.5))
    assert server.concluded(server.builds()[-1])["conclusion"] == "failure"


def test_a_job_whose_runner_is_gone_can_be_removed_without_waiting_for_it(server, repo):
    hub = project(server, repo, ONE_JOB + '[jobs.old]\nrun = "true"\ntags = "gpu=k80"')
    head = branch(repo, files={"lockstep.toml": ONE_JOB})
    number = server.deliver(hub.open_pull("change")).number
    server.scripted().take().finish()
    server.deliver(hub.comment(number, "/lockstep accept"))
    assert "Accepted as known by maintainer" in server.final_comment(hub, number)
    assert hub.checks(head) == {"lockstep": "success"}
