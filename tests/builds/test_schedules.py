import time

from service.analysis.environment import Environment
from service.builds import schedules
from service.store import state
from tests.support.pipelines import ONE_JOB, project

NIGHTLY = ONE_JOB + '[schedules.nightly]\ncron = "0 3 * * *"'


def test_missed_times_give_one_fresh_build(server, repo):
    project(server, repo, NIGHTLY)
    assert 0 < schedules.run_due(server.context, "1") <= 24 * 3600
    for _ in range(2):  # as if a server died before it could remember
        with server.database.write() as session:
            state.remember(session, schedules.LOOKED, {"nightly": time.time() - 5 * 86400}, 1)
        schedules.run_due(server.context, "1")
    assert [build["schedule"] for build in server.builds()] == ["nightly"]
    assert server.scripted().take().fresh


def test_one_issue_names_the_pin_stays_current_and_closes(server, repo):
    hub = project(server, repo, NIGHTLY)
    runner = server.scripted()

    def night(**newest):
        build = server.post("/api/repos/acme/kernels/builds", schedule="nightly")
        while lease := runner.ask():
            packages = newest | lease.pins
            ending = "failed" if packages["guilty"] in ("2", "3") else "passed"
            lease.finish(ending, environment=Environment(packages=packages))
        server.concluded(build)
        server.published()
        return [(issue["state"], issue["title"]) for issue in hub.issues.values()], build

    assert night(a="1", guilty="1", z="1")[0] == []
    for version in "23":
        issues, build = night(a="2", guilty=version, z="2")
        assert issues == [("open", f"Scheduled build: test failed with guilty {version}")]
        assert "guilty==1" in hub.issues[1]["body"]
        assert "guilty==1" in server.report(build)["notes"][0]
    assert hub.checks(build["head"]) == {"lockstep/nightly": "failure"}
    assert [state for state, _ in night(a="2", guilty="4", z="2")[0]] == ["closed"]


def test_a_release_that_breaks_set_up_is_named_with_its_pin(server, repo):
    hub = project(server, repo, ONE_JOB + '[schedules.nightly]\ncron = "0 3 1 1 *"')
    runner, green = server.scripted(), Environment(packages={"arrays": "1", "compiler": "1"})
    server.post("/api/repos/acme/kernels/builds", schedule="nightly")
    runner.take().finish(environment=green)
    server.post("/api/repos/acme/kernels/builds", schedule="nightly")
    while lease := runner.ask():
        if "compiler" in lease.pins:
            lease.finish(environment=green)
        else:
            lease.finish("setup_failed")
    server.published()
    [issue] = hub.issues.values()
    assert "```text\ncompiler==1\n```" in issue["body"]
