import pytest

from tests.support.pipelines import BENCH, ONE_JOB, project, states
from tests.support.postgres import on_both
from tests.support.service import measurement, until

SUBMIT = "/api/repos/acme/kernels/builds"


def reason(server, build):
    return server.report(build)["jobs"][0]["reason"]


@on_both
def test_repeated_uploads_change_nothing(server, repo):
    project(server, repo, BENCH)
    build = server.post(SUBMIT)
    lease = server.scripted().take()
    artifact = bytes(range(256)) * 10_000  # several chunks
    for _ in range(2):
        assert lease.log(b"one\0two").status_code == 204
        assert lease.upload("artifact", "out/a b.bin", artifact).status_code == 204
        assert lease.upload("artifact", "empty", b"").status_code == 204
    live = server.request("GET", f"/api/jobs/{lease.job}/log?offset=-3")
    assert (live.content, live.headers["x-log-complete"]) == (b"two", "false")
    assert lease.finish(measurement=measurement(scan=1)).status_code == 204
    assert lease.finish(measurement=measurement(scan=2)).status_code == 204

    assert server.concluded(build)["conclusion"] == "success"
    assert server.request("GET", f"/api/jobs/{lease.job}/log").content == b"one\0two"
    empty, file = server.get(f"/api/jobs/{lease.job}/files")["items"]
    download = server.request("GET", f"/api/jobs/{lease.job}/files/{file['id']}")
    assert (download.content, empty["size"]) == (artifact, 0)
    assert download.headers["content-disposition"].startswith("attachment")


@on_both
def test_a_lost_runners_job_runs_again_a_bounded_number_of_times(server, repo):
    server.env |= {"LOCKSTEP_LEASE_SECONDS": "1", "LOCKSTEP_MAX_ATTEMPTS": "2"}
    project(server, repo)
    build = server.post(SUBMIT)
    runner = server.scripted(name="alone")
    first, second = runner.take(), runner.take()

    assert (second.job, second.attempt) == (first.job, 2)
    late = [first.heartbeat(), first.log(b"x"), first.upload("junit", "a", b"x"), first.finish()]
    assert [response.status_code for response in late] == [409] * 4
    assert server.concluded(build)["conclusion"] == "error"
    assert "alone stopped answering" in reason(server, build)


def test_an_infrastructure_fault_is_retried_elsewhere_and_is_no_failure(server, repo):
    project(server, repo)
    build = server.post(SUBMIT)
    faulty, sound = server.scripted(), server.scripted()
    lease = faulty.take()
    assert sound.ask() is None
    lease.finish("infrastructure", message="Xid 79")
    assert faulty.ask() is None
    sound.take().finish()
    assert server.concluded(build)["conclusion"] == "success"


def test_a_job_that_no_runner_can_take_says_why(server, repo):
    server.env["LOCKSTEP_LEASE_SECONDS"] = "6"
    project(server, repo, ONE_JOB + 'tags = ["cuda", "gpu=h100"]\ngpus = 2')
    build = server.post(SUBMIT)
    until(lambda: "no runner is connected" in reason(server, build))
    tags, token = ["cuda", "gpu=nvidia h100 pcie"], server.token("runner")
    for offer, said in [
        ({"tags": ["cuda"]}, "lacks gpu=h100"),
        ({"tags": tags, "gpus": 1, "free_gpus": 1}, "has 2 GPUs"),
        ({"tags": tags, "gpus": 2, "free_gpus": 2, "fault": "no memory"}, "failed its GPU probe"),
    ]:
        runner = server.scripted(token, name="changing", **offer)
        until(lambda: runner.ask() is None and said in reason(server, build), said)  # noqa: B023
    assert server.scripted(tags=tags, gpus=2, free_gpus=2).ask()


def test_a_job_with_no_runner_is_given_up_in_the_end(server, repo):
    server.env |= {"LOCKSTEP_LEASE_SECONDS": "1", "LOCKSTEP_UNPLACED_SECONDS": "0.1"}
    project(server, repo)
    build = server.post(SUBMIT)
    assert server.concluded(build)["conclusion"] == "error"
    assert states(server, build) == {"test": "infrastructure"}


def test_small_jobs_do_not_starve_one_that_needs_several_cards(server, repo):
    project(server, repo, '[jobs.wide]\nrun = "true"\ngpus = 2\n' + ONE_JOB)
    server.post(SUBMIT)
    assert server.scripted(gpus=2, free_gpus=1).ask() is None
    assert server.scripted(gpus=2, free_gpus=2).ask().spec.name == "wide"
    assert server.scripted(gpus=2, free_gpus=1).ask().spec.name == "test"


@pytest.mark.parametrize(
    ("status", "conclusion", "second"), [(3, "neutral", "passed"), (1, "failure", "blocked")]
)
def test_needs_and_soft_failure(server, repo, status, conclusion, second):
    config = """
        [jobs.first]
        run = "true"
        soft_fail = [3]
        [jobs.second]
        run = "true"
        needs = "first"
        [jobs.cleanup]
        run = "true"
        after = "second"
    """
    project(server, repo, config)
    build = server.post(SUBMIT)
    runner = server.scripted()
    first = runner.take()
    assert runner.ask() is None
    first.finish("failed", exit_status=status)
    while lease := runner.ask():
        lease.finish()
    assert server.concluded(build)["conclusion"] == conclusion
    assert states(server, build) == {"first": "failed", "second": second, "cleanup": "passed"}

    server.post(f"/api/builds/{build['id']}/rerun", job="first")
    while lease := runner.ask():
        lease.finish()
    assert server.concluded(build)["conclusion"] == "success"


def test_a_runner_that_hung_up_is_given_nothing(server, repo):
    import httpx

    project(server, repo)
    headers = {"Authorization": f"Bearer {server.token('runner')}"}
    room = server.url and server.server.config.app.state.room
    with pytest.raises(httpx.ReadTimeout):
        offer = {"name": "gone", "wait": 60}
        server.http.post(f"{server.url}/api/runner/lease", json=offer, headers=headers, timeout=1)
    until(lambda: server.get("/api/runners") and not room.waiting, seconds=30)
    server.post(SUBMIT)
    assert server.scripted().ask().attempt == 1
