import pytest

from tests.support.pipelines import BENCH, ONE_JOB, branch, project, states
from tests.support.postgres import on_both
from tests.support.service import measurement


def test_each_push_is_compared_with_the_merge_base(server, repo):
    forked_at = repo.commit({"lockstep.toml": BENCH})
    repo.commit({"faster": "main moves on"})
    hub = server.add(repo)
    branch(repo, start=forked_at)
    number = server.deliver(hub.open_pull("change")).number
    runner = server.scripted()
    for _ in range(2):
        lease = runner.take()
        assert (lease.head.commit, lease.base.commit) == (repo.git("rev-parse", "@"), forked_at)
        lease.finish(measurement=measurement(scan=1.5))
        comment = server.final_comment(hub, number)
        assert "1.50" in comment and lease.head.commit[:7] in comment
        assert "1 commit behind main" in comment
        repo.commit({"more": "work"})
        server.deliver(hub.update_pull(number))


def test_a_stacked_pull_request_is_compared_with_its_own_target(server, repo):
    hub = project(server, repo)
    main, lower = repo.git("rev-parse", "main"), branch(repo, "lower")
    branch(repo, "upper", start="lower")
    number = server.deliver(hub.open_pull("upper", base="lower")).number
    server.deliver(hub.retarget(number, "main"))
    assert [(b["base"], b["state"]) for b in server.builds()] == [
        (lower, "cancelled"),
        (main, "open"),
    ]


@on_both
def test_a_force_push_cancels_the_old_build_even_if_it_finishes_last(server, repo):
    hub = project(server, repo, BENCH)
    old = branch(repo)
    number = server.deliver(hub.open_pull("change")).number
    runner = server.scripted()
    first = runner.take()
    repo.git("reset", "--hard", "main")
    new = repo.commit({"other": "work"})
    server.deliver(hub.update_pull(number))

    assert first.heartbeat().json() == {"cancel": True}
    runner.take().finish(measurement=measurement(scan=1.0))
    assert first.finish(measurement=measurement(scan=2.0)).status_code == 204

    comment = server.final_comment(hub, number)
    assert new[:7] in comment and old[:7] not in comment and "regressed" not in comment
    assert (hub.checks(old), hub.checks(new)) == ({"lockstep": "error"}, {"lockstep": "success"})
    mirror = server.context.mirror(hub.describe()["clone_url"])
    mirror.run("gc", "--quiet", "--prune=now")
    assert mirror.find(old) == old


@on_both
def test_repeated_and_reordered_deliveries_change_nothing(server, repo):
    hub = project(server, repo)
    branch(repo)
    opened = hub.open_pull("change")
    newest = repo.commit({"more": "work"})
    updated = hub.update_pull(opened.number)
    for delivery in (updated, opened, updated, opened.as_form()):
        server.deliver(delivery)
    assert [(b["head"], b["state"]) for b in server.builds()] == [(newest, "open")]
    assert opened.send(f"{server.url}/webhook").json() == {"status": "repeated"}


def test_pushing_an_earlier_commit_again_builds_it_again(server, repo):
    hub = project(server, repo)
    first = branch(repo)
    number = server.deliver(hub.open_pull("change")).number
    repo.commit({"more": "work"})
    server.deliver(hub.update_pull(number))
    repo.git("reset", "--hard", first)
    server.deliver(hub.update_pull(number))
    assert server.scripted().take().head.commit == first
    assert [b["state"] for b in server.builds()] == ["cancelled", "cancelled", "open"]


def test_closing_cancels_and_reopening_builds_anew(server, repo):
    hub = project(server, repo)
    branch(repo)
    opened = server.deliver(hub.open_pull("change"))
    server.deliver(hub.close_pull(opened.number))
    server.deliver(opened.as_form())  # a late delivery does not revive it
    assert [b["state"] for b in server.builds()] == ["cancelled"]
    server.deliver(hub.reopen_pull(opened.number))
    assert [b["state"] for b in server.builds()] == ["cancelled", "open"]


def test_a_draft_marked_ready_runs_what_it_held_back(server, repo):
    hub = project(server, repo, ONE_JOB + '[jobs.slow]\nrun = "true"\ndrafts = false')
    head = branch(repo)
    number = server.deliver(hub.open_pull("change", draft=True)).number
    runner = server.scripted()
    runner.take().finish()
    [build] = server.builds()
    server.concluded(build)
    assert states(server, build) == {"test": "passed", "slow": "skipped"}

    server.deliver(hub.mark_ready(number))
    runner.take().finish("failed", exit_status=1)
    runner.take().finish()  # on the base
    server.final_comment(hub, number)
    assert states(server, build) == {"test": "passed", "slow": "failed"}
    assert hub.checks(head) == {"lockstep": "failure"}


def test_the_check_finishes_when_every_job_is_skipped(server, repo):
    hub = project(server, repo, ONE_JOB + 'paths = "src/"')
    head = branch(repo)
    number = server.deliver(hub.open_pull("change")).number
    assert "No job ran" in server.final_comment(hub, number)
    assert hub.checks(head) == {"lockstep": "success"}


@pytest.mark.parametrize("verb", ["run", "accept"])
def test_a_marker_does_not_let_untested_code_merge(server, repo, verb):
    hub = project(server, repo)
    head = branch(repo, message="Reword [skip ci]")
    number = server.deliver(hub.open_pull("change")).number
    comment = server.final_comment(hub, number)
    assert "1 job required but skipped" in comment and f"`/lockstep {verb}`" in comment
    assert hub.checks(head) == {"lockstep": "error"}

    server.deliver(hub.comment(number, f"/lockstep {verb}"))
    if verb == "run":
        server.scripted().take().finish()
    assert ("by maintainer" in server.final_comment(hub, number)) == (verb == "accept")
    assert hub.checks(head) == {"lockstep": "success"}


def test_a_job_that_a_draft_removed_runs_when_it_is_ready(server, repo):
    hub = project(server, repo, ONE_JOB + '[jobs.slow]\nrun = "true"\ndrafts = false')
    branch(repo, files={"lockstep.toml": ONE_JOB})
    number = server.deliver(hub.open_pull("change", draft=True)).number
    runner = server.scripted()
    runner.take().finish()
    server.deliver(hub.mark_ready(number))
    assert runner.take().spec.name == "slow"


def test_an_older_pass_does_not_answer_for_a_cancelled_build(server, repo):
    hub = project(server, repo)
    branch(repo, "lower")
    head = branch(repo, "upper", start="lower")
    number = server.deliver(hub.open_pull("upper", base="lower")).number
    server.scripted().take().finish()
    server.deliver(hub.retarget(number, "main"))
    server.deliver(hub.comment(number, "/lockstep cancel"))
    server.published()
    assert hub.checks(head) == {"lockstep": "error"}


@pytest.mark.parametrize(
    ("config", "named"), [('[jobs.test]\nrn = "x"', "jobs.test.rn"), (b"\0\xff", "not UTF-8")]
)
def test_a_bad_config_is_reported_on_the_commit_and_in_the_comment(server, repo, config, named):
    hub = project(server, repo)
    head = branch(repo, files={"lockstep.toml": config})
    number = server.deliver(hub.open_pull("change")).number
    assert named in server.final_comment(hub, number)
    assert hub.checks(head) == {"lockstep": "error"}
    assert server.jobs(server.builds()[0]) == []


def test_a_change_cannot_loosen_its_own_threshold(server, repo):
    hub = project(server, repo, BENCH)
    branch(repo, files={"lockstep.toml": BENCH + 'threshold = "90%"'})
    server.deliver(hub.open_pull("change"))
    assert server.scripted().take().spec.threshold == 0.02


def test_a_branch_named_like_an_option_is_only_a_name(server, repo, tmp_path):
    hub = project(server, repo)
    name = f"--output={tmp_path}/written"
    target = branch(repo, "target")
    branch(repo, start="target")
    opened = hub.open_pull("change", base="target")
    repo.git("update-ref", f"refs/heads/{name}", target)
    hub.pulls[opened.number]["base"]["ref"] = name
    server.deliver(hub.update_pull(opened.number))
    assert [(b["target"], b["base"]) for b in server.builds()] == [(name, target)]
    assert not (tmp_path / "written").exists()
