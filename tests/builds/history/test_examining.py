"""Steps, alerts, drift and the trend on the main branch."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.history import API
from tests.support.postgres import on_both
from tests.support.service import until


@pytest.fixture
def webhook(service):
    """What the outgoing webhook accepted. It fails the first request."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(500 if len(requests) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        service.env["LOCKSTEP_ALERT_WEBHOOK_URL"] = f"http://127.0.0.1:{server.server_port}/"
        yield lambda: requests[1:]
        server.shutdown()


def merged(history, name="feature"):
    """A pull request's number, and the commit that merging it put on main."""
    history.repo.git("checkout", "--quiet", "-b", name)
    history.repo.commit()
    number = history.hub.open_pull(name).number
    history.repo.git("checkout", "--quiet", "main")
    history.repo.git("merge", "--quiet", "--no-ff", "--no-edit", name)
    commit = history.repo.git("rev-parse", "HEAD")
    history.hub.close_pull(number, merged_as=commit)
    return number, commit


def run_main(history, commits, costs, **machine):
    runner = history.service.scripted(tags=["cuda"], gpus=1, free_gpus=1)
    for commit in commits:
        history.service.post(f"{API}/builds", ref=commit)
        history.measure(runner.take(), costs, **machine)


@on_both
def test_one_commits_steps_make_one_alert_that_is_sent_once(webhook, history):
    before = history.commits(2)
    number, guilty = merged(history)
    after = history.commits(2)

    def costs(commit):
        slow = commit in (guilty, after[0])
        return {"scan": 110 if slow else 100, "@sort|": 130 if slow else 100, "copy": 100}

    run_main(history, [*before, guilty, after[0]], costs)
    [alert] = history.alerts(open=True)
    assert (alert["commit"], alert["pull_request"]) == (guilty, number)
    ratios = {shift["benchmark"]: shift["ratio"] for shift in alert["shifts"]}
    assert ratios == pytest.approx({"scan": 1.1, "@sort|": 1.3}, rel=0.01)

    run_main(history, [guilty, after[1]], costs)  # a re-run, and then the fix
    assert history.alerts(open=True) == []
    [comment], [told] = history.hub.comments(number), webhook()
    assert f"2 benchmarks got slower at {guilty[:7]}" in comment and "@sort" not in comment
    assert (told["commit"], len(told["shifts"])) == (guilty, 2)


def test_a_slower_machine_is_the_environments_step_and_the_trend_ignores_it(history):
    commits = history.commits(16)

    def costs(commit):
        return {"scan": 110 if commit in commits[13:] else 100}

    run_main(history, commits[:6], costs)
    run_main(history, commits[6:12], costs, slowness=1.3)
    run_main(history, commits[12:15], costs, device="Newer card", slowness=0.5)
    run_main(history, commits[15:], costs, slowness=1.3)

    series = history.series("scan", device="Test card")
    assert [(step["commit"], step["cause"]) for step in series["steps"]] == [
        (commits[6], "environment")
    ]
    assert series["points"]["trend"] == pytest.approx([1] * 12 + [1.1], abs=0.01)
    assert [alert["commit"] for alert in history.alerts()] == [commits[13]]
    [row] = history.service.get(f"{API}/compare", base=commits[0], head=commits[14][:8])[
        "benchmarks"
    ]
    assert (row["verdict"], row["ratio"]) == ("regressed", pytest.approx(1.1, abs=0.01))


def test_half_a_percent_a_commit_is_reported_against_the_last_release(history, repo):
    commits = history.commits(31)
    repo.git("tag", "--annotate", "--message", "Release", "v1.0", commits[0])

    def costs(commit):
        return {"scan": 100 * 1.005 ** [history.root, *commits].index(commit), "copy": 100}

    run_main(history, commits, costs)
    [alert] = history.alerts()
    [shift] = alert["shifts"]
    assert (alert["release"], alert["open"], shift["benchmark"]) == ("v1.0", True, "scan")
    assert shift["ratio"] == pytest.approx(1.005**30, abs=0.01)
    series = history.series("scan")
    assert [step["cause"] for step in series["steps"]] == ["drift"]
    assert [each["tag"] for each in series["releases"]] == ["v1.0"]

    history.service.post(f"/api/alerts/{alert['id']}/dismiss")
    assert history.alerts(open=True) == []


def test_uploaded_runs_alert_once_a_step_has_lasted(history):
    history.fill(history.commits(8), scan=100, sort=100)
    number, guilty = merged(history)
    history.fill([guilty], scan=110, sort=140)
    history.fill(history.commits(2), scan=110, sort=100)
    assert history.alerts() == []
    history.fill(history.commits(2), scan=110, sort=100)
    [alert] = history.alerts()
    assert (alert["commit"], [each["benchmark"] for each in alert["shifts"]]) == (guilty, ["scan"])
    assert len(history.hub.comments(number)) == 1

    for commit in (upgraded := history.commits(5)):
        history.send(commit, {"scan": 130, "sort": 100}, driver="590")
    series = history.series("scan")
    assert (series["steps"][-1]["cause"], len(history.alerts())) == ("environment", 1)
    assert "590" in series["steps"][-1]["detail"]
    assert list(series["environment_changes"]) == [upgraded[0]]


@pytest.fixture
def short_backlog(service):
    service.env["LOCKSTEP_MAIN_BACKLOG"] = "2"


@on_both
def test_a_step_over_unmeasured_commits_is_bisected_first(short_backlog, history, service):
    runner = service.scripted(tags=["cuda"], gpus=1, free_gpus=1)
    commits = [history.repo.commit()]
    service.deliver(history.hub.push())
    commits += [history.repo.commit() for _ in range(9)]
    number, guilty = merged(history)
    commits += [guilty, *(history.repo.commit() for _ in range(9))]
    service.deliver(history.hub.push())

    def costs(commit):
        return {
            "scan": 110 if commit in commits[10:] else 100,
            "sort": 120 if commit in commits[15:] else 100,
        }

    def placed():
        if lease := runner.ask(wait=0.3):
            if lease.head.commit == commits[8]:
                lease.finish("setup_failed")
            else:
                history.measure(lease, costs)
        return service.get(f"{API}/alerts")["items"]

    until(placed, "the bisection")
    found = {alert["commit"]: alert["shifts"][0]["benchmark"] for alert in history.alerts()}
    assert found == {guilty: "scan", commits[15]: "sort"}
    assert len(history.hub.comments(number)) == 1
    assert history.series("scan")["points"]["commit"] == [commits[0], commits[-1]]
