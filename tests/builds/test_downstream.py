import pytest

from tests.support.pipelines import branch, fork, project
from tests.support.repos import Repo
from tests.support.service import until


def config(source):
    return f"""
        [jobs.user]
        run = "test -f user.txt"
        downstream = {{ repository = "{source}", ref = "main" }}
    """


@pytest.fixture
def other(tmp_path):
    other = Repo(tmp_path / "other")
    other.commit({"user.txt": "1"})
    return other


def open_change(server, repo, hub):
    branch(repo)
    return server.deliver(hub.open_pull("change")).number


def test_a_real_runner_tests_a_public_repository(server, repo, other):
    server.github.add_repository("acme/user", other.path)
    hub = project(server, repo, config("acme/user"))
    server.start_runner()
    server.final_comment(hub, open_change(server, repo, hub))
    assert server.builds()[0]["conclusion"] == "success"


@pytest.mark.parametrize(
    ("ending", "conclusion", "said"),
    [("setup_failed", "neutral", "would not install"), ("failed", "failure", "base")],
)
def test_not_installing_is_soft_and_the_base_is_tried(
    server, repo, other, ending, conclusion, said
):
    hub = project(server, repo, config(other.path), allowed_sources=[str(other.path)])
    number, runner = open_change(server, repo, hub), server.scripted()
    for commit in ("change", "main"):
        lease = runner.take()
        assert lease.head.commit == repo.git("rev-parse", commit)
        assert lease.downstream.commit == other.git("rev-parse", "main")
        lease.finish(ending)
    assert said in server.final_comment(hub, number)
    report = server.report(server.builds()[0])
    assert (report["conclusion"], report["jobs"][0]["fails_on_base"]) == (conclusion, True)


@pytest.mark.parametrize("source", ["path", "added", "unadded"])
def test_a_source_that_is_not_public_needs_the_operators_word(server, repo, other, source):
    server.github.add_repository("acme/unadded", other.path, private=True)
    server.add(other, "acme/added", private=True)
    hub = project(server, repo, config(other.path if source == "path" else f"acme/{source}"))
    assert "cannot fetch" in server.final_comment(hub, open_change(server, repo, hub))
    assert server.builds()[0]["conclusion"] == "error"


def test_an_allowed_private_source_is_still_closed_to_forks(server, repo, other):
    server.add(other, "acme/user", private=True)
    hub = project(server, repo, config("acme/user"), allowed_sources=["acme/user"])
    number = server.deliver(fork(repo, hub, sender="maintainer")[1]).number
    assert "untrusted code may not read" in server.final_comment(hub, number)
    open_change(server, repo, hub)
    assert server.scripted().take().downstream.repository == "acme/user"


@pytest.mark.parametrize("from_fork", [False, True])
def test_a_companion_is_tested_under_the_fork_rules(server, repo, other, from_fork):
    their_hub = server.github.add_repository("acme/user", other.path)
    companion = branch(other, "adapt")
    their_number = their_hub.open_pull("adapt", fork=from_fork).number
    hub = project(server, repo, config("acme/user"))
    number, runner = open_change(server, repo, hub), server.scripted()
    runner.take().finish()

    server.deliver(hub.comment(number, f"/lockstep run user with acme/user#{their_number}"))
    if from_fork:
        until(lambda: f"approve {companion}" in hub.comments(number)[0])
        assert runner.ask() is None
        server.deliver(hub.comment(number, f"/lockstep approve {companion}"))
    lease = runner.take()
    assert (lease.downstream.commit, lease.trusted) == (companion, not from_fork)
    lease.finish()
    in_view = server.final_comment(hub, number).partition("<details>")[0]
    assert "that pull request stands in for main" in in_view
