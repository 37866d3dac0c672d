"""The launcher on a real Slurm of one node, whose two GPUs are made-up devices."""

import os
import socket
import stat
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.pipelines import project, states
from tests.support.programs import missing, need
from tests.support.runners import RUNNER_TOKEN
from tests.support.service import until

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller}
SlurmdPort={node}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
KillWait=10
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
SchedulerParameters=sched_min_interval=0,sched_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=n1 NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:2
PartitionName=ci Nodes=n1 PriorityTier=1 State=UP
PartitionName=urgent Nodes=n1 PriorityTier=2 State=UP
"""
OPTIONS = "--slurm=--partition=ci --gres=gpu:{gpus}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Slurm:
    def __init__(self, folder):
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}

    def says(self, *command):
        done = subprocess.run(command, env=os.environ | self.env, capture_output=True, text=True)
        return done.stdout.split()

    def states(self):
        return sorted(self.says("squeue", "--noheader", "--format=%T"))


@pytest.fixture(scope="module")
def cluster():
    for program in ("munged", "slurmctld", "slurmd"):
        need(program)
    if os.geteuid():
        missing("root, which slurmd needs,")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        slurm = Slurm(folder)
        ports = {"controller": free_port(), "node": free_port()}
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, **ports))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        for index, minor in enumerate((3, 5)):
            os.mknod(folder / f"gpu{index}", stat.S_IFCHR, os.makedev(1, minor))

        def daemon(*command):
            process = stack.enter_context(subprocess.Popen(command, env=os.environ | slurm.env))
            stack.callback(process.kill)

        slurm.says("mungekey", "--create", f"--keyfile={folder}/key")
        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
        daemon("munged", "--foreground", f"--socket={folder}/munge.sock", *files)
        until((folder / "munge.sock").exists)
        daemon("slurmctld", "-D", "-c")
        daemon("slurmd", "-D", "-N", "n1")
        until(lambda: "idle" in slurm.says("sinfo", "--noheader", "--format=%t"))
        yield slurm


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.says("scancel", "--user=root")
    until(lambda: not cluster.states())


def test_jobs_get_allocations_and_leave_the_queue_when_cancelled(
    slurm, desk, desk_runner, repo, sleepers
):
    repo.commit()
    show = "echo gpus=$CUDA_VISIBLE_DEVICES."
    first = desk.offer(repo, f"{show}; {sleepers.command}", gpus=2)
    desk_runner(OPTIONS, "--gpus", 2, "--tags", "cuda", env=slurm.env)
    until(sleepers.count)
    dropped, last = desk.offer(repo, show), desk.offer(repo, show)
    until(lambda: slurm.states() == ["PENDING", "PENDING", "RUNNING"])

    dropped.cancel = True
    assert dropped.result.ending == "cancelled"
    assert dropped.log == "--- Waiting for a Slurm allocation\n"
    until(lambda: slurm.states() == ["PENDING", "RUNNING"])

    first.cancel = True
    assert first.result.ending == "cancelled"
    assert "gpus=0,1." in first.log
    assert "gpus=0." in last.passed().log
    assert last.log.startswith(dropped.log + "--- Checking out")
    until(lambda: not slurm.states())
    assert sleepers.count() == 0


def test_a_pre_empted_job_is_handed_back(slurm, desk, desk_runner, repo, sleepers, bubblewrap):
    import psutil

    repo.commit()
    job = desk.offer(repo, sleepers.command)
    launcher = desk_runner(OPTIONS, sandbox=bubblewrap, env=slurm.env)
    until(sleepers.count)
    (srun,) = psutil.Process(launcher.pid).children()
    assert RUNNER_TOKEN not in str(srun.environ()) + str(srun.cmdline())
    slurm.says("srun", "--partition=urgent", "--exclusive", "--gres=gpu:2", "true")
    assert job.result.ending == "infrastructure"
    until(lambda: sleepers.count() == 0)
    desk.offer(repo, "true").passed()


def test_wrong_options_are_refused_at_the_start(slurm, desk, lockstep):
    env = slurm.env | {"LOCKSTEP_URL": desk.url, "LOCKSTEP_RUNNER_TOKEN": RUNNER_TOKEN}
    wrong = lockstep("runner", "--slurm=--partition=absent --gres=gpu:{gpus}", env=env)
    assert (wrong.returncode, "partition" in wrong.stderr) == (2, True)
    assert "must ask for GPUs" in lockstep("runner", "--slurm=--partition=ci", env=env).stderr


def test_a_real_server_runs_retries_and_cancels_jobs_in_slurm(slurm, server, repo, sleepers):
    config = f"""
        [jobs.test]
        run = "echo gpus=$CUDA_VISIBLE_DEVICES. | tee given"
        artifacts = "given"
        gpus = 2

        [jobs.slow]
        run = "{sleepers.command}"
        needs = ["test"]
    """
    project(server, repo, config)
    server.start_runner(OPTIONS, "--gpus", 2, env=slurm.env)
    build = server.post("/api/repos/acme/kernels/builds")
    until(sleepers.count)
    test, slow = (f"/api/jobs/{job['id']}" for job in server.jobs(build))
    log = server.request("GET", f"{test}/log").text
    assert log.startswith("--- Waiting for a Slurm allocation\n--- Checking out")
    assert "gpus=0,1." in log
    assert [file["path"] for file in server.get(f"{test}/files")["items"]] == ["given"]

    def endings():
        return [attempt["ending"] for attempt in server.get(f"{slow}/attempts")["items"]][::-1]

    slurm.says("srun", "--partition=urgent", "--exclusive", "--gres=gpu:2", "true")
    until(lambda: endings() == ["infrastructure", None] and sleepers.count())
    server.post(f"/api/builds/{build['id']}/cancel")
    until(lambda: endings() == ["infrastructure", "cancelled"] and not slurm.states())
    assert (states(server, build), sleepers.count()) == ({"test": "passed", "slow": "cancelled"}, 0)
