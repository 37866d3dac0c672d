"""Killed processes and a failing GitHub lose nothing and double nothing."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from service.builds.publishing import publish
from tests.support.pipelines import branch, project
from tests.support.postgres import on_both, on_postgres
from tests.support.service import until


def test_a_dropped_reply_or_an_outage_gives_no_second_comment(server, repo):
    hub = project(server, repo)
    head = branch(repo)
    server.github.fail("drop", "POST .*/comments")
    server.github.fail("429", "POST .*/statuses", wait=1)
    number = server.deliver(hub.open_pull("change")).number
    server.scripted().take().finish()
    assert "passed" in server.final_comment(hub, number)
    assert hub.checks(head) == {"lockstep": "success"}


def test_an_event_waits_for_git_to_come_back(server, repo):
    hub = project(server, repo)
    head = branch(repo)
    delivery, away = hub.open_pull("change"), repo.path.with_name("away")
    repo.path.rename(away)
    assert delivery.send(f"{server.url}/webhook").status_code == 202
    until(lambda: any(each["failures"] for each in server.get("/api/deliveries")["items"]))
    away.rename(repo.path)
    assert server.scripted().take().head.commit == head


@on_both
def test_a_killed_server_loses_no_build(service, repo):
    service.env["LOCKSTEP_LEASE_SECONDS"] = "2"
    hub = project(service, repo)
    head = branch(repo)
    service.github.fail("drop", "POST .*/comments", times=None)
    opened = hub.open_pull("change")
    assert opened.send(f"{service.url}/webhook").status_code == 202
    service.kill()
    service.start()
    until(lambda: hub.comments(opened.number))  # posted, though the server cannot know it
    service.kill()
    service.github.recover()
    service.start()

    service.scripted().take().finish()
    assert "passed" in service.final_comment(hub, opened.number)
    assert (len(service.builds()), hub.checks(head)) == (1, {"lockstep": "success"})


def test_a_killed_runners_job_is_run_again(server, repo, tmp_path):
    server.env["LOCKSTEP_LEASE_SECONDS"] = "4"
    once = f"test -e {tmp_path}/ran || {{ touch {tmp_path}/ran; sleep 60; }}"
    project(server, repo, f'[jobs.test]\nrun = "{once}"')
    build = server.post("/api/repos/acme/kernels/builds")
    doomed = server.start_runner()
    until((tmp_path / "ran").exists)
    doomed.kill()
    doomed.wait()
    server.start_runner()
    assert server.concluded(build)["conclusion"] == "success"
    assert server.jobs(build)[0]["attempt"] > 1


@on_postgres
def test_two_servers_behave_as_one(server, repo, tmp_path):
    hub = project(server, repo, '[jobs.test]\nrun = "true"\nmatrix = { n = [1, 2, 3, 4] }')
    second = server.start_server(env={"LOCKSTEP_DATA_DIR": str(tmp_path / "second")})
    urls = [server.url, second.url]
    runners = [server.scripted(url=url) for url in urls * 3]
    opened = []
    for name in "abcd":
        branch(repo, name)
        opened.append(hub.open_pull(name))
    ran = []

    def work(runner):
        while len(ran) < 16:
            if lease := runner.ask(wait=0.5):
                assert lease.send("GET", "/git/head/info/refs?service=git-upload-pack").is_success
                ran.append(lease.job)
                assert lease.finish().is_success

    with ThreadPoolExecutor(16) as pool:
        sent = [pool.submit(each.send, f"{url}/webhook") for each in opened for url in urls]
        list(pool.map(work, runners))
    assert (
        sorted(each.result().json()["status"] for each in sent) == ["repeated"] * 4 + ["stored"] * 4
    )
    assert len(set(ran)) == 16
    assert all("4 jobs passed" in server.final_comment(hub, each.number) for each in opened)


@on_postgres
def test_either_server_gives_a_runner_the_newest_tags(server, repo, tmp_path):
    hub = project(server, repo, '[jobs.test]\nrun = "true"\nmatrix = { n = [1, 2] }')
    second = server.start_server(env={"LOCKSTEP_DATA_DIR": str(tmp_path / "second")})
    server.post("/api/repos/acme/kernels/builds")
    refs = "/git/head/info/refs?service=git-upload-pack"
    lease = server.scripted(url=second.url).take()
    assert lease.send("GET", refs).is_success
    repo.git("tag", "nightly")
    server.context.fetch(server.context.repo(1))
    assert "refs/tags/nightly" in lease.send("GET", refs).text
    repo.git("tag", "--delete", "nightly")
    server.deliver(hub.push("refs/tags/nightly"))
    for lease.url in (server.url, second.url):
        assert "refs/tags/nightly" not in lease.send("GET", refs).text


@on_both
@pytest.mark.parametrize("reply_is_lost", [False, True])
def test_a_slow_servers_older_text_is_not_taken_for_the_newer(server, repo, reply_is_lost):
    project(server, repo)
    shown, subject = [], (server.context, server.context.repo(1), "comment/1")

    def slowly(_):
        publish(*subject, "new", lambda _: shown.append("new"))
        shown.append("old")
        if reply_is_lost:
            raise TimeoutError

    with suppress(TimeoutError):
        publish(*subject, "old", slowly)
    for _ in range(2):
        publish(*subject, "new", lambda _: shown.append("new"))
    assert shown == ["new", "old", "new"]


@on_both
def test_each_delivery_of_a_burst_gets_its_own_answer(server, repo):
    hub, url = project(server, repo), f"{server.url}/webhook"
    stranger = server.github.add_repository("acme/unknown", repo.path)
    good = [hub.push("gone") for _ in range(8)]
    forged = hub.push("gone")
    forged.body += b" "
    sent = [*good, forged, stranger.push(), hub.ping(), *good]
    with ThreadPoolExecutor(len(sent)) as pool:
        replies = list(
            pool.map(
                lambda each: server.http.post(url, content=each.body, headers=each.headers), sent
            )
        )
    assert [reply.status_code for reply in replies] == [202] * 8 + [401, 404] + [202] * 9
    for pair in zip(replies[:8], replies[-8:], strict=True):
        assert {reply.json()["status"] for reply in pair} == {"stored", "repeated"}
    assert len(server.get("/api/deliveries")["items"]) == 9  # and the ping


@pytest.mark.parametrize("left", ["refs/heads/main.lock", "refs/lockstep/{}.lock", "config.lock"])
def test_what_a_killed_git_left_in_the_mirror_stops_no_build(server, repo, left):
    hub = project(server, repo)
    head, mirror = repo.commit(), server.context.mirror(server.context.repo(1).url).path
    if left == "config.lock":  # in the middle of `git init`
        shutil.rmtree(mirror / "objects")
        shutil.rmtree(mirror / "refs/heads")
    for path in (mirror / left.format(head), mirror / "HEAD"):
        path.parent.mkdir(exist_ok=True)
        path.touch()
        os.utime(path, (0, 0))
    server.deliver(hub.push())
    assert server.scripted().take().head.commit == head
