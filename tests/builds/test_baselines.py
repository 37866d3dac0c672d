import pytest

from service.analysis.environment import Environment
from tests.support.pipelines import ONE_JOB, branch, junit, project
from tests.support.postgres import on_both
from tests.support.programs import sample

TESTS = ONE_JOB + 'junit = "junit.xml"'


def finish(lease, cupy="14.0", **outcomes):
    lease.upload("junit", "junit.xml", junit(**outcomes))
    ending = "failed" if any(outcomes.values()) else "passed"
    lease.finish(ending, environment=Environment(packages={"cupy": cupy}))


def named(server, kind):
    tests = server.report(server.builds()[-1])["jobs"][0]["tests"]
    return [case["name"] for case in tests[kind]]


def with_main_built(server, repo, runner, **outcomes):
    hub = project(server, repo, TESTS)
    server.deliver(hub.push())
    finish(runner.take(), **outcomes)
    branch(repo)
    return hub, server.deliver(hub.open_pull("change")).number


@on_both
def test_a_base_that_never_ran_is_run_with_the_heads_versions(server, repo):
    hub = project(server, repo, TESTS)
    base = repo.git("rev-parse", "main")
    branch(repo)
    number = server.deliver(hub.open_pull("change")).number
    runner = server.scripted()
    finish(runner.take(), old="was broken", new="3 != 4", fine="")

    on_base = runner.take()
    assert (on_base.head.commit, on_base.pins) == (base, {"cupy": "14.0"})
    assert server.report(server.builds()[0])["conclusion"] == "pending"
    finish(on_base, old="was broken", new="", fine="")
    assert "3 != 4" in server.final_comment(hub, number)
    assert (named(server, "newly_failing"), named(server, "already_failing")) == (["new"], ["old"])

    repo.commit({"more": "work"})  # a base that failed may have been unlucky
    server.deliver(hub.update_pull(number))
    finish(runner.take(), new="3 != 4")
    assert runner.take().head.commit == base


@pytest.mark.parametrize("fork", [False, True])
def test_a_base_that_passed_serves_later_pushes_unless_it_was_untrusted(server, repo, fork):
    hub = project(server, repo, TESTS)
    branch(repo)
    number = server.deliver(hub.open_pull("change", fork=fork, sender="maintainer")).number
    runner = server.scripted()
    finish(runner.take(), scan="wrong")
    finish(runner.take(), scan="")
    repo.commit({"more": "work"})
    server.deliver(hub.update_pull(number))
    finish(runner.take(), scan="still wrong")
    assert (runner.ask() is not None) == fork

    branch(repo, "other")
    server.deliver(hub.open_pull("other"))
    finish(runner.take(), scan="wrong")
    assert runner.ask().head.commit == repo.git("rev-parse", "main")


@pytest.mark.parametrize("target", ["", '[coverage]\nproject_target = "80%"'])
def test_a_coverage_target_is_judged_against_the_same_packages(server, repo, target):
    hub = project(server, repo, f'{ONE_JOB}coverage = "lcov.info"\n{target}')
    runner = server.scripted()
    server.deliver(hub.push())
    finish(runner.take())
    branch(repo)
    server.deliver(hub.open_pull("change"))
    finish(runner.take(), cupy="14.1")
    again = runner.ask()
    assert (again and again.pins) == ({"cupy": "14.1"} if target else None)


def test_a_stored_base_with_the_same_packages_is_used(server, repo):
    runner = server.scripted()
    hub, number = with_main_built(server, repo, runner, scan="")
    finish(runner.take(), scan="wrong")
    server.final_comment(hub, number)
    assert named(server, "newly_failing") == ["scan"]
    assert len(server.jobs(server.builds()[-1])) == 1


def test_a_stored_base_with_other_packages_is_run_again_before_any_blame(server, repo):
    runner = server.scripted()
    hub, number = with_main_built(server, repo, runner, scan="")
    finish(runner.take(), cupy="14.1", scan="wrong")
    finish(runner.take(), cupy="14.1", scan="wrong")
    assert "The base fails in the same way" in server.final_comment(hub, number)
    assert (named(server, "newly_failing"), named(server, "already_failing")) == ([], ["scan"])


def test_a_base_that_cannot_have_the_heads_versions_runs_with_its_own(server, repo):
    runner = server.scripted()
    hub, number = with_main_built(server, repo, runner, scan="")
    finish(runner.take(), cupy="15.0", scan="wrong")
    runner.take().finish("setup_failed")
    unpinned = runner.take()
    assert (unpinned.pins, unpinned.fresh) == ({}, True)
    finish(unpinned, scan="")
    comment = server.final_comment(hub, number)
    assert "14.0" in comment and "15.0" in comment
    assert named(server, "newly_failing") == ["scan"]


def test_both_outcomes_on_one_commit_make_a_test_flaky(server, repo):
    runner = server.scripted()
    hub, number = with_main_built(server, repo, runner, scan="", sort="")
    finish(runner.take(), scan="now and then", sort="")
    server.deliver(hub.comment(number, "/lockstep run test"))
    finish(runner.take(), scan="", sort="")
    assert "flaky" in server.final_comment(hub, number).lower()
    assert named(server, "flaky") == ["scan"]


def test_a_missing_or_broken_report_never_reads_as_a_pass(server, repo):
    project(server, repo, TESTS)
    runner = server.scripted()
    for data, said in [(None, "no test report matches"), (b"<testsuite><testc", "junit.xml")]:
        build = server.post("/api/repos/acme/kernels/builds")
        lease = runner.take()
        if data:
            lease.upload("junit", "junit.xml", data)
        lease.finish()
        assert server.concluded(build)["conclusion"] == "error"
        assert said in server.report(build)["jobs"][0]["unreadable"][0]


def test_a_julia_jobs_tests_are_read_from_its_log(server, repo):
    log = sample("samples/logs/cutile-compiler-0.4.4.txt").read_bytes()
    project(server, repo)
    build = server.post("/api/repos/acme/kernels/builds")
    lease = server.scripted().take()
    lease.log(log)
    lease.finish("failed")
    assert server.report(build)["jobs"][0]["tests"]["failed"] == 26
    cases = server.get(f"/api/jobs/{lease.job}/tests")
    assert len(cases) == 42 and any(case["rss_bytes"] for case in cases)
