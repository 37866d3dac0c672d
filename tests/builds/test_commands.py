from tests.support.pipelines import BENCH, branch, project
from tests.support.service import measurement


def opened(server, repo):
    hub = project(server, repo, BENCH)
    head = branch(repo)
    return hub, head, server.deliver(hub.open_pull("change")).number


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


def test_an_acceptance_does_not_cover_a_build_that_came_after_it(server, repo):
    hub, head, number = opened(server, repo)
    server.scripted().take().finish(measurement=measurement(scan=1.5))
    comment = hub.add_comment(number, "/lockstep accept", "maintainer")
    comment["created_at"] = "2020-01-01T00:00:00Z"
    issue = hub.as_issue(number)
    server.deliver(hub.delivery("issue_comment", action="created", issue=issue, comment=comment))
    server.published()
    assert hub.checks(head) == {"lockstep": "failure"}
