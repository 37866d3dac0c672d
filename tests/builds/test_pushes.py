from itertools import pairwise

import pytest

from tests.support.pipelines import BENCH, ONE_JOB, branch, project
from tests.support.postgres import on_both
from tests.support.service import measurement, until


def pairs(server):
    return [(build["base"], build["head"]) for build in server.builds()]


@on_both
def test_every_first_parent_commit_is_paired_with_its_parent(server, repo):
    hub = project(server, repo, BENCH)
    start = repo.git("rev-parse", "main")
    branch(repo, "side")
    repo.git("switch", "main")
    first = repo.commit({"one": "1"})
    repo.git("merge", "--no-ff", "--message", "Merge", "side")
    merge = repo.git("rev-parse", "main")
    server.deliver(hub.push())
    last = repo.commit({"two": "2"})
    server.deliver(hub.push())

    assert pairs(server) == [(start, first), (first, merge), (merge, last)]
    runner = server.scripted()
    for base, head in pairs(server):  # none was superseded
        lease = runner.take()
        assert (lease.base.commit, lease.head.commit) == (base, head)
        lease.finish(measurement=measurement(scan=1))
    server.published()
    assert all(hub.checks(head) == {"lockstep": "success"} for _, head in pairs(server))


def test_pushes_that_arrive_in_reverse_follow_ancestry(server, repo):
    hub = project(server, repo)
    commits, deliveries = [repo.git("rev-parse", "main")], []
    for number in range(3):
        commits.append(repo.commit({"file": str(number)}))
        deliveries.append(hub.push())
    for delivery in reversed(deliveries):
        server.deliver(delivery)
    assert pairs(server) == list(pairwise(commits))


def test_past_the_backlog_the_tip_is_paired_with_the_last_measured_commit(server, repo):
    server.env["LOCKSTEP_MAIN_BACKLOG"] = "2"
    hub = project(server, repo)
    start = repo.git("rev-parse", "main")
    early = repo.commit({"file": "early"})
    late_delivery = hub.push()
    repo.commit({"file": "middle"})
    tip = repo.commit({"file": "tip"}, "Reword [skip ci]")
    server.deliver(hub.push())
    server.deliver(late_delivery)
    assert pairs(server) == [(start, tip)] and early != tip

    commits = []
    for number in range(3):
        commits.append(repo.commit({"file": str(number)}))
        server.deliver(hub.push())
    assert pairs(server) == [(start, tip), (tip, commits[0])]
    server.scripted().take().finish()
    until(lambda: len(server.builds()) == 3)
    assert pairs(server)[2] == (commits[0], commits[2])


def test_a_main_commit_run_again_keeps_its_parent_as_base(server, repo):
    hub = project(server, repo)
    parent, head = repo.git("rev-parse", "main"), repo.commit({"file": "1"})
    server.deliver(hub.push())
    repo.commit({"file": "2"})
    again = server.post("/api/repos/acme/kernels/builds", ref=head)
    assert (again["base"], again["on_main"]) == (parent, True)


def test_only_release_branches_and_tags_are_built(server, repo):
    hub = project(server, repo, ONE_JOB + '[releases]\nbranches = "release-*"')
    branch(repo, "feature")
    old = branch(repo, "release-1")
    repo.git("tag", "--annotate", "--message", "Release", "v1.0")
    repo.git("tag", "nightly")
    for ref in ("feature", "release-1", "refs/tags/v1.0", "refs/tags/nightly"):
        server.deliver(hub.push(ref))
    new = repo.commit({"fix": "1"})
    server.deliver(hub.push("release-1"))
    assert [(b["trigger"], b["branch"], b["head"], b["state"]) for b in server.builds()] == [
        ("push", "release-1", old, "cancelled"),
        ("tag", "v1.0", old, "open"),
        ("push", "release-1", new, "open"),
    ]
    repo.git("switch", "main")
    repo.git("branch", "-D", "release-1")
    server.deliver(hub.push("release-1"))
    assert server.builds()[-1]["state"] == "cancelled"


@pytest.mark.parametrize("destroyed", [False, True])
def test_a_merge_queue_commit_gets_a_check_that_finishes(server, repo, destroyed):
    hub = project(server, repo)
    head = branch(repo)
    server.deliver(hub.merge_group("change"))
    lease = server.scripted().take()
    if destroyed:
        server.deliver(hub.merge_group("change", action="destroyed"))
    lease.finish()
    server.published()
    assert hub.checks(head) == {"lockstep": "error" if destroyed else "success"}


def test_a_pull_requests_failure_is_not_hidden_by_other_builds_of_its_commit(server, repo):
    hub = project(server, repo, BENCH + '[releases]\nbranches = "release-*"')
    head = branch(repo, "release-1")
    repo.git("tag", "v1")
    runner = server.scripted()
    deliveries = hub.open_pull("release-1"), hub.push("release-1"), hub.push("refs/tags/v1")
    for delivery in deliveries:
        server.deliver(delivery)
    for _ in deliveries:
        lease = runner.take()
        lease.finish(measurement=measurement(scan=1.5 if lease.pull_request else 1))
    server.published()
    assert hub.checks(head) == {"lockstep": "failure", "lockstep/tag": "success"}


def test_a_path_filter_misses_no_commit_of_a_release_branch(server, repo):
    hub = project(server, repo, ONE_JOB + 'paths = "src/"\n[releases]\nbranches = "release-*"')
    branch(repo, "release-1", {"src/kernel.py": "1"})
    repo.commit({"NEWS": "1"})
    server.deliver(hub.push("release-1"))
    server.scripted().ask().finish()
    repo.commit({"NEWS": "2"})
    server.deliver(hub.push("release-1"))
    assert [job["state"] for job in server.jobs(server.builds()[-1])] == ["skipped"]
