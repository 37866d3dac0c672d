"""The runner as a long-lived process, beside a server that fails and an operator who signals."""

import codecs
import signal

import pytest

from tests.support.runners import RUNNER_TOKEN
from tests.support.service import until


def wait_for(path):
    return f"echo waiting; until test -e {path}; do sleep 0.05; done; echo done"


def test_it_outlasts_a_server_that_is_down_or_loses_replies(desk, desk_runner, repo, tmp_path):
    repo.commit({"a": "kept"})
    desk.down = True
    runner = desk_runner("--once")
    until(lambda: desk.refused)
    job = desk.offer(repo, wait_for(tmp_path / "go"), artifacts=["a"])
    desk.lose_reply_to += ["git-upload-pack", "log", "files", "result"]
    desk.down = False
    until(lambda: "waiting" in job.log)
    desk.down = True
    (tmp_path / "go").touch()
    until(lambda: "files" in desk.refused)
    desk.down = False
    assert runner.wait() == 0
    assert job.passed().log.endswith("--- Running\nwaiting\ndone\n--- The job passed\n")
    assert job.files == {("artifact", "a"): b"kept"}
    assert not desk.lose_reply_to


def test_a_superseded_attempt_stops_and_the_runner_goes_on(desk, desk_runner, repo, sleepers):
    repo.commit()
    job = desk.offer(repo, sleepers.command)
    desk_runner()
    until(sleepers.count)
    job.superseded = True
    desk.offer(repo, "true").passed()
    assert sleepers.count() == 0
    assert job.reported is None


def test_sigterm_finishes_the_running_job_and_takes_no_other(desk, desk_runner, repo, tmp_path):
    repo.commit()
    running, queued = desk.offer(repo, wait_for(tmp_path / "go")), desk.offer(repo, "true")
    runner = desk_runner()
    until(lambda: "waiting" in running.log)
    runner.terminate()
    (tmp_path / "go").touch()
    assert runner.wait() == 0
    running.passed()
    assert queued.log == ""


def test_ctrl_c_hands_the_job_back(desk, desk_runner, repo, sleepers):
    repo.commit()
    job = desk.offer(repo, sleepers.command)
    runner = desk_runner()
    until(sleepers.count)
    runner.send_signal(signal.SIGINT)
    assert runner.wait() == 0
    assert job.result.ending == "infrastructure"
    assert sleepers.count() == 0


def test_an_idle_runner_leaves_when_told_or_when_its_time_is_up(desk, desk_runner):
    runner = desk_runner()
    until(lambda: desk.polls)
    assert desk.polls[0]["wait"] >= 10
    runner.terminate()
    assert runner.wait() == 0
    assert desk_runner("--max-idle", "0.1").wait() == 0


def test_a_killed_runner_leaves_no_process(
    desk, desk_runner, repo, sleepers, either_sandbox, tmp_path
):
    repo.commit()
    desk.offer(repo, f"trap '' TERM HUP; (setsid {sleepers.command} &); {sleepers.command}")
    runner = desk_runner(sandbox=either_sandbox)
    until(lambda: sleepers.count() == 2)
    runner.kill()
    until(lambda: sleepers.count() == 0)

    desk.offer(repo, "true")
    desk_runner("--once", sandbox=either_sandbox).wait()
    assert not [*tmp_path.glob("cache/sides/*"), *tmp_path.glob("cache/scratch/*")]


def test_each_gpu_runs_one_job_and_a_job_may_take_several(desk, desk_runner, repo, tmp_path):
    repo.commit()
    show = "echo gpus=$CUDA_VISIBLE_DEVICES."
    pair = [desk.offer(repo, f"{show}; {wait_for(tmp_path / 'go')}") for _ in range(2)]
    both = desk.offer(repo, show, gpus=2, setup='test -z "$CUDA_VISIBLE_DEVICES"')
    desk_runner("--gpus", 2, "--tags", " ROCm , big,")
    until(lambda: all("waiting" in job.log for job in pair))
    assert sorted(job.log.partition("gpus=")[2][:2] for job in pair) == ["0.", "1."]
    assert [poll["free_gpus"] for poll in desk.polls] == [2, 1]
    assert {"rocm", "big", "gpus=2"} <= set(desk.polls[0]["tags"])
    (tmp_path / "go").touch()
    assert "gpus=0,1." in both.passed().log or "gpus=1,0." in both.log


def test_a_faulty_gpu_is_an_infrastructure_fault_and_gets_no_more_work(
    desk, desk_runner, repo, tmp_path
):
    repo.commit()
    fault = tmp_path / "fault"
    job = desk.offer(repo, f"echo 'Xid 79' > {fault}; exit 1")
    desk_runner("--gpus", 1, "--probe", f"! cat {fault} 2>/dev/null")
    assert (job.result.ending, job.result.message) == (
        "infrastructure",
        "GPU 0 failed its probe: Xid 79",
    )
    waiting = desk.offer(repo, "exit 1")
    until(lambda: desk.polls[-1]["fault"] == job.result.message)
    assert waiting.log == ""
    fault.unlink()
    assert waiting.result.ending == "failed"


def test_a_runner_that_starts_faulty_says_so(desk, desk_runner):
    desk_runner("--probe", "false")
    assert "failed its probe" in until(lambda: desk.polls)[0]["fault"]


def test_a_token_file_may_come_from_any_editor(desk, desk_runner, tmp_path):
    (tmp_path / "token").write_bytes(codecs.BOM_UTF8 + f" {RUNNER_TOKEN} \r\n\r\n".encode())
    desk_runner("--token-file", tmp_path / "token", env={"LOCKSTEP_RUNNER_TOKEN": ""})
    until(lambda: desk.polls)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"LOCKSTEP_RUNNER_TOKEN": ""}, "has no token"),
        ({"LOCKSTEP_RUNNER_TOKEN": "two words"}, "one word"),
        ({"LOCKSTEP_RUNNER_TOKEN": "revoked"}, "401: bad token"),
        ({"LOCKSTEP_URL": "no-scheme"}, "LOCKSTEP_URL"),
        ({"LOCKSTEP_CACHE_SIZE": "big"}, "LOCKSTEP_CACHE_SIZE"),
        ({"LOCKSTEP_SANDBOX": "nnoe"}, "is not bubblewrap, none, or"),
        ({"LOCKSTEP_SANDBOX": "false {mounts}"}, "the sandbox did not start"),
        ({"LOCKSTEP_SANDBOX": "", "PATH": "/nowhere"}, "`--sandbox none` goes without"),
    ],
)
def test_a_wrong_setting_is_named(desk, lockstep, variables, message):
    usual = {"LOCKSTEP_URL": desk.url, "LOCKSTEP_SANDBOX": "none"}
    done = lockstep("runner", env=usual | {"LOCKSTEP_RUNNER_TOKEN": RUNNER_TOKEN} | variables)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
