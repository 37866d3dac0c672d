"""A commit of the main branch that was not measured is taken in by the next pair."""

import pytest

from tests.support.history import API
from tests.support.pipelines import BENCH, project
from tests.support.postgres import on_both
from tests.support.service import measurement, until


def push(server, repo, hub, files, message="Change"):
    commit = repo.commit(files, message)
    server.deliver(hub.push())
    return commit


@pytest.mark.parametrize("way", ["setup_failed", "marker", "bad file"])
def test_the_next_pair_reaches_back_over_them(server, repo, way):
    hub, runner = project(server, repo, BENCH), server.scripted()
    start = repo.git("rev-parse", "main")
    for number in "12":
        files = {"file": number, "lockstep.toml": "[" if way == "bad file" else BENCH}
        push(server, repo, hub, files, "[skip ci]" if way == "marker" else "Change")
        if way == "setup_failed":
            runner.take().finish(way)
    head = push(server, repo, hub, {"file": "3", "lockstep.toml": BENCH})
    lease = runner.take()
    assert (lease.base.commit, lease.head.commit) == (start, head)
    lease.finish(measurement=measurement(scan=1))
    [build] = server.builds(head=head)
    comment = server.request("GET", f"/api/builds/{build['id']}/comment").text
    assert f"its base is {start[:7]}" in comment
    assert f"Previous: {start[:7]}" in comment

    push(server, repo, hub, {"file": "4"})
    assert runner.take().base.commit == head


@pytest.mark.parametrize("ending", ["failed", "timed_out"])
def test_a_base_that_may_be_at_fault_is_tried_only_once_more(server, repo, ending):
    hub, runner = project(server, repo, BENCH), server.scripted()
    commits, bases = [repo.git("rev-parse", "main")], []
    for number in "123":
        commits.append(push(server, repo, hub, {"file": number}))
        bases.append((lease := runner.take()).base.commit)
        lease.finish(ending)
    assert bases == [commits[0], commits[0], commits[2]]
    server.post(f"/api/builds/{server.builds(head=commits[2])[0]['id']}/rerun")
    assert runner.take().base.commit == commits[1]


def test_a_commit_in_hand_or_filtered_by_path_leaves_no_gap(server, repo):
    hub, runner = project(server, repo, BENCH + 'paths = ["src/**"]'), server.scripted()
    filtered = push(server, repo, hub, {"notes": "1"})
    running = push(server, repo, hub, {"src/a": "1"})
    push(server, repo, hub, {"src/a": "2"})
    assert runner.take().base.commit == filtered
    assert server.scripted(name="second").take().base.commit == running


def test_a_filtered_commit_hides_no_gap_below_it(server, repo):
    hub = project(server, repo, BENCH + 'paths = ["src/**"]')
    start = repo.git("rev-parse", "main")
    push(server, repo, hub, {"src/a": "1"}, "[skip ci]")
    push(server, repo, hub, {"notes": "1"})
    push(server, repo, hub, {"src/a": "2"})
    assert server.scripted().take().base.commit == start


@on_both
def test_a_slowdown_behind_a_skip_marker_is_placed_and_counts_once(history, service):
    runner = service.scripted(tags=["cuda"], gpus=1, free_gpus=1)
    messages = "Before", "Reword [skip ci]", "After"
    before, guilty, after = (push(service, history.repo, history.hub, {}, m) for m in messages)

    def work_until(condition):
        def worked():
            if lease := runner.ask(wait=0.3):
                history.measure(lease, lambda c: {"scan": 105 if c in (guilty, after) else 100})
            return condition()

        return until(worked)

    def measured(*commits):
        return lambda: history.series("scan")["points"]["commit"] == list(commits)

    [alert] = work_until(lambda: service.get(f"{API}/alerts")["items"])
    assert alert["commit"] == guilty
    assert measured(before, after)()

    [skipped] = [each for each in service.builds(head=guilty) if each["on_main"]]
    service.post(f"/api/builds/{skipped['id']}/rerun")
    work_until(measured(before, guilty, after))
    assert [step["commit"] for step in history.series("scan")["steps"]] == [guilty]
    reverted = push(service, history.repo, history.hub, {})
    work_until(measured(before, guilty, after, reverted))
    assert history.alerts(open=True) == []
