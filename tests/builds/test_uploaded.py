"""The uploads that a build waits for, going by what another CI has sent before."""

import pytest

from tests.support.history import API, result_file
from tests.support.pipelines import ONE_JOB, branch, junit, project, states
from tests.support.postgres import on_both


class Elsewhere:
    """A repository whose CI uploads `tests` and `bench` for every commit, and `docs` for main's."""

    def __init__(self, server, repo):
        self.server, self.repo = server, repo
        self.hub = project(server, repo, "")
        self.send(repo.git("rev-parse", "HEAD").strip(), "tests", "bench", "docs")
        head, number = self.propose("first")
        self.send(head, "tests", "bench", pull_request=number)

    def send(self, commit, *jobs, ns=100, **query):
        for job in jobs:
            file = result_file({"scan": ns}) if job == "bench" else junit(scan=None)
            asked = {"job": job, "commit": commit} | query
            sent = self.server.request("POST", f"{API}/uploads", params=asked, files={"file": file})
            assert sent.status_code == 201, sent.text

    def propose(self, name):
        head = branch(self.repo, name)
        return head, self.server.deliver(self.hub.open_pull(name)).number

    def check(self, commit):
        self.server.published()
        return self.hub.checks(commit)["lockstep"]


@pytest.fixture
def elsewhere(server, repo):
    return Elsewhere(server, repo)


@on_both
def test_the_check_waits_for_each_job_that_pull_requests_get(elsewhere):
    head, number = elsewhere.propose("second")
    assert elsewhere.check(head) == "pending"
    assert "upload bench, tests, as it did before" in elsewhere.hub.comments(number)[0]
    elsewhere.send(head, "tests", pull_request=number)
    assert elsewhere.check(head) == "pending"
    elsewhere.send(head, "bench", pull_request=number)
    assert elsewhere.check(head) == "success"


def test_it_waits_even_where_the_base_has_no_upload_yet(elsewhere, repo):
    repo.git("switch", "--quiet", "main")
    base = repo.commit()
    head, _ = elsewhere.propose("second")
    assert elsewhere.check(head) == "pending"
    elsewhere.send(base, "docs")
    assert elsewhere.check(head) == "pending"


def test_a_job_that_has_stopped_coming_is_soon_not_waited_for(elsewhere, repo):
    repo.git("switch", "--quiet", "main")
    for _ in range(3):
        elsewhere.send(repo.commit(), "tests")
    head, number = elsewhere.propose("second")
    elsewhere.send(head, "tests", pull_request=number)
    assert elsewhere.check(head) == "success"


@on_both
def test_uploads_follow_their_commit_from_a_branch_and_to_a_new_target(elsewhere, server, repo):
    repo.git("branch", "other", "main")
    head = branch(repo, "second")
    elsewhere.send(head, "tests", branch="second", failed=True)
    number = server.deliver(elsewhere.hub.open_pull("second")).number
    elsewhere.send(head, "bench", branch="second")
    assert elsewhere.check(head) == "failure"
    server.deliver(elsewhere.hub.retarget(number, "other"))
    assert elsewhere.check(head) == "failure"
    *_, newest = server.builds(head=head)
    assert newest["target"] == "other"
    assert states(server, newest) == {"tests": "failed", "bench": "passed"}


def test_accepting_goes_without_an_upload_but_not_past_one_that_fails(elsewhere, server):
    head, number = elsewhere.propose("second")
    [build] = server.builds(head=head)
    assert server.request("GET", f"/builds/{build['id']}").status_code == 200
    server.post(f"/api/builds/{build['id']}/accept")
    assert elsewhere.check(head) == "success"
    for job in server.jobs(build):
        assert server.request("GET", f"/jobs/{job['id']}").status_code == 200
    elsewhere.send(head, "tests", pull_request=number, failed=True)
    assert elsewhere.check(head) == "failure"
    assert "lockstep run" not in elsewhere.hub.comments(number)[0]


def test_the_main_branch_waits_for_nothing(elsewhere, server, repo):
    repo.git("switch", "--quiet", "main")
    tip = repo.commit()
    server.deliver(elsewhere.hub.push())
    assert elsewhere.check(tip) == "success"


def test_a_merge_queue_waits_too_and_an_upload_hides_no_job_of_the_runners(elsewhere, server, repo):
    for name, at_first in ("one", "success"), ("two", "pending"):
        head = branch(repo, name)
        server.deliver(elsewhere.hub.merge_group(name))
        assert elsewhere.check(head) == at_first
        elsewhere.send(head, "tests", branch="queue")
        assert elsewhere.check(head) == "success"
    head = branch(repo, "three", {"lockstep.toml": ONE_JOB})
    server.deliver(elsewhere.hub.merge_group("three"))
    server.scripted().take().finish("failed")
    elsewhere.send(head, "tests", branch="queue")
    assert elsewhere.check(head) == "failure"


@pytest.fixture
def slower(elsewhere, server, repo):
    """The head of pull request 1, where `bench` has a history and has come for a queue."""
    earlier = branch(repo, "earlier")
    server.deliver(elsewhere.hub.merge_group("earlier"))
    elsewhere.send(earlier, "bench", branch="queue")
    head, number = elsewhere.propose("another")
    elsewhere.send(head, "tests", "bench", pull_request=number)
    repo.git("switch", "--quiet", "main")
    for _ in range(12):
        elsewhere.send(repo.commit(), "bench", "tests")
    repo.git("switch", "--quiet", "--force-create", "first")
    head = repo.commit()
    server.deliver(elsewhere.hub.update_pull(1))
    return head


def test_accepting_a_regression_waives_no_upload(elsewhere, server, slower):
    elsewhere.send(slower, "bench", ns=200, pull_request=1)
    assert elsewhere.check(slower) == "pending"
    assert "lockstep bench" not in elsewhere.hub.comments(1)[0]
    for expected in "pending", "success":
        server.deliver(elsewhere.hub.comment(1, "/lockstep accept"))
        assert elsewhere.check(slower) == expected


@pytest.mark.parametrize("upload_first", [False, True])
def test_a_merge_queue_keeps_an_accepted_regression(elsewhere, server, repo, slower, upload_first):
    elsewhere.send(slower, "bench", "tests", ns=200, pull_request=1)
    assert elsewhere.check(slower) == "failure"
    server.deliver(elsewhere.hub.comment(1, "/lockstep accept"))
    queued = repo.commit(message="Merge")
    group = elsewhere.hub.merge_group("first")
    if not upload_first:
        server.deliver(group)
        assert elsewhere.check(queued) == "pending"
    elsewhere.send(queued, "bench", ns=200, branch="queue")
    if upload_first:
        server.deliver(group)
    assert elsewhere.check(queued) == "success"


def test_leave_to_go_without_an_upload_is_none_to_regress_it(elsewhere, server, repo, slower):
    server.deliver(elsewhere.hub.comment(1, "/lockstep accept"))
    assert elsewhere.check(slower) == "success"
    queued = repo.commit(message="Merge")
    server.deliver(elsewhere.hub.merge_group("first"))
    assert elsewhere.check(queued) == "pending"
    elsewhere.send(queued, "bench", ns=200, branch="queue")
    assert elsewhere.check(queued) == "failure"
