"""Forks, secrets, and what a lease reaches."""

import subprocess

import pytest

from service.git.mirror import credentials
from service.store.repositories import Secret
from tests.support.pipelines import ONE_JOB, branch, fork, project
from tests.support.repos import Repo

WITH_SECRET = ONE_JOB + 'secrets = ["DEPLOY_KEY"]'
SUBMIT = "/api/repos/acme/kernels/builds"


@pytest.fixture
def hub(server, repo):
    hub = project(server, repo, WITH_SECRET, allowed_users=["Friend"])
    with server.database.write() as session:
        session.add_all(
            Secret(repository_id=1, name=n, value="hush") for n in ("DEPLOY_KEY", "OTHER")
        )
    return hub


def untrusted(lease):
    return (lease.trusted, lease.secrets, lease.clone_token) == (False, {}, None)


def test_a_job_gets_the_secrets_that_it_names_and_no_github_token(server, hub):
    server.post(SUBMIT)
    lease = server.scripted().take()
    assert (lease.trusted, lease.secrets) == (True, {"DEPLOY_KEY": "hush"})
    assert server.github.token not in repr(vars(lease))


def test_another_repositorys_secret_is_not_set(server, hub, repo):
    server.add(repo, "acme/other")
    build = server.post("/api/repos/acme/other/builds")
    assert server.concluded(build)["conclusion"] == "error"
    assert "DEPLOY_KEY is not set" in server.jobs(build)[0]["message"]


def test_a_fork_waits_for_an_approval_that_names_its_commit(server, hub, repo):
    head, opened = fork(repo, hub)
    number, runner = server.deliver(opened).number, server.scripted()
    server.published()
    assert f"/lockstep approve {head}" in hub.comments(number)[0]
    assert hub.checks(head) == {"lockstep": "pending"}

    for text, sender in [
        (f"/lockstep approve {head}", "visitor"),
        ("/lockstep approve", "maintainer"),
        (f"/lockstep approve {'0' * 40}", "maintainer"),
        ("/lockstep run", "maintainer"),
    ]:
        server.deliver(hub.comment(number, text, sender))
        assert runner.ask() is None
    server.deliver(hub.comment(number, f"/lockstep approve {head[:8]}"))

    assert server.scripted(sandboxed=False).ask() is None
    lease = runner.take()
    assert untrusted(lease)
    lease.finish("failed")
    on_base = runner.take()
    assert untrusted(on_base) and on_base.head.commit != head
    on_base.finish()
    server.deliver(hub.comment(number, "/lockstep run"))
    assert untrusted(runner.take())


def test_an_approval_does_not_cover_a_later_push(server, hub, repo):
    read = branch(repo)
    number = server.deliver(hub.open_pull("change", fork=True)).number
    repo.commit({"sneaky": "1"})
    server.deliver(hub.update_pull(number))
    for sha in (read, read[:7]):
        server.deliver(hub.comment(number, f"/lockstep approve {sha}"))
    assert server.scripted().ask() is None


@pytest.mark.parametrize("pusher", ["maintainer", "friend"])
def test_a_known_pusher_needs_no_approval_but_gains_no_trust(server, hub, repo, pusher):
    server.deliver(fork(repo, hub, sender=pusher)[1])
    assert untrusted(server.scripted().take())


def test_a_maintainer_who_only_reopens_or_pushed_earlier_vouches_for_nothing(server, hub, repo):
    branch(repo)
    opened = hub.open_pull("change", fork=True, sender="maintainer")
    repo.commit({"sneaky": "1"})
    hub.update_pull(opened.number, sender="visitor")
    server.deliver(opened)
    server.deliver(hub.reopen_pull(opened.number, sender="maintainer"))
    assert len(server.builds()) == 1 and server.scripted().ask() is None


def test_a_forks_commit_stays_untrusted_in_submit(server, hub, repo):
    head, opened = fork(repo, hub)
    runner = server.scripted()
    by_number = server.post(SUBMIT, ref=f"pull/{opened.number}/head")
    assert server.report(by_number)["awaiting_approval"] and runner.ask() is None
    server.post(SUBMIT, ref=head)
    assert untrusted(runner.take()) and untrusted(runner.take())


def test_what_an_untrusted_build_ran_is_no_baseline(server, hub, repo):
    base = repo.git("rev-parse", "main")
    head, opened = fork(repo, hub)
    server.deliver(opened)
    server.deliver(hub.close_pull(opened.number))
    runner = server.scripted()
    server.post(SUBMIT, ref=head)
    runner.take().finish("failed")
    runner.take().finish()

    branch(repo)
    server.deliver(hub.open_pull("change"))
    runner.take().finish("failed")
    again = runner.take()
    assert (again.head.commit, again.trusted) == (base, True)


def test_a_fork_cannot_take_over_the_check_of_a_commit_on_main(server, hub, repo):
    head = repo.commit({"file": "1"})
    server.deliver(hub.push())
    server.scripted().take().finish()
    repo.git("branch", "copy")
    server.deliver(hub.open_pull("copy", fork=True))
    server.published()
    assert hub.checks(head) == {"lockstep": "success"}


@pytest.mark.parametrize("protocol", ["0", "2"])
def test_a_lease_fetches_its_own_repository_while_it_lasts(server, repo, tmp_path, protocol):
    project(server, repo, private=True)
    other = Repo(tmp_path / "other")
    foreign = other.commit({"theirs": "1"})
    server.add(other, "acme/other")
    server.post(SUBMIT)
    lease, clone = server.scripted().take(), Repo(tmp_path / "clone")
    url = server.url + lease.head.url

    def works(*arguments, token=lease.token):
        env = server.env | credentials(url, token) | {"GIT_TERMINAL_PROMPT": "0"}
        command = ["git", "-c", f"protocol.version={protocol}", *arguments]
        return not subprocess.run(command, cwd=clone.path, env=env, capture_output=True).returncode

    assert not works("fetch", url, lease.head.commit, token=server.admin)
    assert works("fetch", url, lease.head.commit)
    assert not works("fetch", url, foreign)
    assert not works("push", url, f"{lease.head.commit}:refs/heads/planted")
    lease.finish()
    assert not works("ls-remote", url)


def test_a_runner_held_to_one_repository_gets_no_others_jobs(server, hub, repo):
    server.add(repo, "acme/other")
    server.post(SUBMIT)
    assert server.scripted(server.token("runner", "acme/other")).ask() is None
    assert server.scripted(server.token("runner", "acme/kernels")).ask()
