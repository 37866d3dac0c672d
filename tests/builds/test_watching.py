import pytest

from service.builds import registering, watching
from tests.support.pipelines import ONE_JOB, branch, project
from tests.support.service import until


def test_polling_finds_pushes_pull_requests_and_commands(server, repo):
    server.env |= {"LOCKSTEP_POLL_SECONDS": "0.2", "LOCKSTEP_PUBLIC_URL": "https://ci.invalid"}
    hub = project(server, repo, poll=True)
    runner = server.scripted()
    pushed = repo.commit({"file": "1"})
    assert runner.take().head.commit == pushed

    head = branch(repo)
    number = hub.open_pull("change", fork=True).number
    until(lambda: hub.comments(number))
    hub.comment(number, f"/lockstep approve {head}")
    runner.take().finish()
    assert "ci.invalid" not in server.final_comment(hub, number)


def test_a_plain_git_repository_can_be_polled(server, repo):
    server.env["LOCKSTEP_POLL_SECONDS"] = "0.2"
    parent = repo.commit({"lockstep.toml": ONE_JOB})
    registering.add(server.context, str(repo.path), poll=True)
    head = repo.commit({"file": "1"})
    server.scripted().take().finish()
    [build] = server.builds("local/repo")
    assert (build["base"], build["head"]) == (parent, head)
    assert server.concluded(build)["conclusion"] == "success"
    assert server.github.requests == []


def test_what_happened_while_the_server_was_down_is_built_once(server, repo):
    server.env["LOCKSTEP_PUBLIC_URL"] = "https://ci.invalid"
    hub = project(server, repo)
    pushed, head = repo.commit({"file": "1"}), branch(repo)
    late = hub.open_pull("change")
    until(lambda: len(server.builds()) == 2)
    server.deliver(late)
    assert [build["head"] for build in server.builds()] == [pushed, head]
    until(lambda: "https://ci.invalid/builds/2" in "".join(hub.comments(late.number)))


def test_an_app_asks_for_missed_deliveries_again(server, repo):
    server.use_app()
    missed = project(server, repo).push()
    missed.miss("http://127.0.0.1:0/webhook")
    server.start()
    until(lambda: server.github.redelivered)


def test_a_repository_that_turns_private_is_hidden(server, repo):
    project(server, repo).private = True
    until(lambda: server.request("GET", "/api/repos", token=None).json()["items"] == [])


@pytest.mark.parametrize("as_app", [False, True])
def test_a_renamed_repository_is_followed_with_its_builds(server, repo, as_app):
    if as_app:
        server.use_app()
    hub = project(server, repo, private=True)
    before = repo.commit({"file": "1"})
    server.deliver(hub.push())
    server.github.rename(hub, "acme/renamed")
    server.github.grants = {server.github.token: server.github.grants[server.github.token]}
    head = branch(repo)
    refused = hub.open_pull("change")
    assert refused.send(f"{server.url}/webhook").status_code == 404

    watching.refresh_facts(server.context, "1")
    until(lambda: [build["head"] for build in server.builds("acme/renamed")] == [before, head])
    until(lambda: hub.comments(refused.number))
    assert len(list(server.context.settings.data_dir.glob("mirrors/*.git"))) == 1
