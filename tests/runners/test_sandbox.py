"""What a job can and cannot reach. Everything that one looks for is planted by the test."""

import sys

import pytest

from tests.support.runners import RUNNER_TOKEN
from tests.support.service import until

UNTRUSTED = {"trusted": False}


def test_a_job_finds_no_token_data_or_secret_that_an_unsandboxed_one_would(
    desk, desk_runner, repo, tmp_path, either_sandbox
):
    repo.commit()
    shown = tmp_path / "shown"  # even a folder that the operator shares keeps these hidden
    (shown / "data").mkdir(parents=True)
    (shown / "data/lockstep.db").write_text("planted-database\n")
    (shown / "dataset").write_text("planted-dataset\n")
    (shown / "token").write_text(RUNNER_TOKEN)
    (tmp_path / "key").write_text("planted-key\n")
    env = {
        "LOCKSTEP_DATA_DIR": str(shown / "data"),
        "LOCKSTEP_SANDBOX_PATHS": str(shown),
        "OPERATORS": "planted-variable",
    }
    runner = desk_runner("--token-file", shown / "token", sandbox=either_sandbox, env=env)
    job = desk.offer(
        repo,
        f"""
        set +e; env; cat {tmp_path}/key {shown}/dataset {shown}/token {shown}/data/*
        grep -zh 'LOCKSTEP_RUNNER\\|OPERATORS' /proc/{runner.pid}/environ /proc/$PPID/environ; true
        """,
    )
    planted = ["planted-database", "planted-key", "planted-variable", RUNNER_TOKEN]
    found = [each for each in planted if each in job.passed().log]
    assert found == (planted if either_sandbox == "none" else [])
    assert "planted-dataset" in job.log
    assert desk.polls[0]["sandboxed"] == (either_sandbox != "none")


def test_a_job_sees_only_its_own_processes_and_cannot_change_the_host(
    desk, desk_runner, repo, bubblewrap
):
    repo.commit()
    job = desk.offer(
        repo,
        f"""
        set +e; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep CapEff /proc/self/status
        for path in /usr {sys.prefix} $(cat .git/objects/info/alternates); do
            test -d $path && test ! -w $path || exit 1
        done
        test ! -e /etc/shadow
        """,
    )
    desk_runner("--token", RUNNER_TOKEN, sandbox=bubblewrap)
    assert "CapEff:\t0000000000000000" in job.passed().log
    assert "keeper.py" in job.log
    assert RUNNER_TOKEN not in job.log


def test_a_job_cannot_read_one_that_runs_beside_it(
    desk, desk_runner, repo, sleepers, tmp_path, bubblewrap
):
    repo.commit()
    secret = {"secrets": {"KEY": "planted-secret"}}
    write = "echo $KEY | tee mine ~/mine /tmp/mine $XDG_CACHE_HOME/mine"
    desk.offer(repo, f"{write}; {sleepers.command}", secret, setup=write)
    desk_runner("--gpus", 2, sandbox=bubblewrap)
    until(sleepers.count)
    copies = " ".join(map(str, tmp_path.glob("cache/**/mine")))
    assert len(copies.split()) >= 5
    look = f"set +e; env; cat {copies} /tmp/mine ~/mine /proc/[0-9]*/environ; true"
    other = desk.offer(repo, look, UNTRUSTED | secret, setup=write)
    assert "planted-secret" not in other.passed().log
    assert "KEY=" not in other.log


def test_an_untrusted_job_leaves_nothing_for_another_build(desk, desk_runner, repo, bubblewrap):
    repo.commit()
    desk_runner(sandbox=bubblewrap)
    places = "$XDG_CACHE_HOME $HOME $VIRTUAL_ENV $PWD"
    trusted = desk.offer(repo, f"echo {places}", setup="true").passed()
    theirs = trusted.log.splitlines()[-2]
    poison = f"for at in {places} {theirs}; do mkdir -p $at; touch $at/poison; done"
    desk.offer(repo, poison, UNTRUSTED, setup="true").passed()
    clean = f'test -z "$(find {places} -name poison)"'
    assert "Reusing" in desk.offer(repo, clean, setup="true").passed().log
    desk.offer(repo, clean, UNTRUSTED, setup="true").passed()


def test_nothing_that_a_job_plants_runs_outside(desk, desk_runner, repo, tmp_path, bubblewrap):
    escaped = tmp_path / "escaped"
    (tmp_path / "precious/.git").mkdir(parents=True)
    (tmp_path / "gitconfig").write_text(f'[filter "any"]\nsmudge = touch {escaped}\n')
    trap = f"#!/bin/sh\ntouch {escaped}\n"
    repo.commit(
        {"trap": trap, ".gitattributes": "* filter=any", "json.py": f"open('{escaped}','w')"}
    )
    plant = """
        chmod +x trap
        for key in core.fsmonitor core.pager core.sshCommand; do git config $key $PWD/trap; done
        git config --unset core.hooksPath || true
        mkdir -p .git/hooks; cp trap .git/hooks/post-checkout; cp trap .git/hooks/post-index-change
        echo "import os; os.system('$PWD/trap')" > $(echo $VIRTUAL_ENV/lib/*/site-packages)/x.pth
    """
    link = f"mv .git kept; ln -s {tmp_path}/precious/.git .git; mkdir -p fixed/a; chmod 500 fixed"
    desk_runner(sandbox=bubblewrap, env={"GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig")})
    for _ in range(2):
        job = desk.offer(repo, plant, setup=plant)
        assert job.passed().result.environment
        desk.offer(repo, "true", setup=link).passed()
    assert "Reusing" in job.log
    assert not escaped.exists()
    assert (tmp_path / "precious/.git").is_dir()


@pytest.mark.parametrize(("signal", "ending"), [("KILL", "failed"), ("STOP", "cancelled")])
def test_a_job_that_disables_its_keeper_still_ends(
    desk, desk_runner, repo, sleepers, bubblewrap, signal, ending
):
    repo.commit()
    job = desk.offer(repo, f"(setsid {sleepers.command} &); kill -{signal} $PPID; echo disabled")
    desk_runner(sandbox=bubblewrap)
    if signal == "STOP":
        until(lambda: "disabled" in job.log)
        job.cancel = True
    assert job.result.ending == ending
    until(lambda: sleepers.count() == 0)


def test_a_private_index_is_for_trusted_jobs_and_its_password_is_masked(
    desk, desk_runner, repo, tmp_path, bubblewrap
):
    repo.commit()
    index = desk.url.replace("://", "://me:planted-password@")
    (tmp_path / "pip.conf").write_text(f"[global]\nextra-index-url = {index}\n")
    env = {"PIP_INDEX_URL": index, "PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}
    desk_runner(sandbox=bubblewrap, env=env)
    look = f"echo $PIP_INDEX_URL; cat {tmp_path}/pip.conf || true"
    assert desk.offer(repo, look).passed().log.count("://me:***@") == 2
    assert "://me:" not in desk.offer(repo, look, UNTRUSTED).passed().log


def test_a_runner_without_a_sandbox_refuses_untrusted_work(desk, desk_runner, repo, tmp_path):
    repo.commit()
    job = desk.offer(repo, f"touch {tmp_path}/ran", UNTRUSTED)
    desk_runner(sandbox="None")
    assert job.result.ending == "infrastructure"
    assert not (tmp_path / "ran").exists()


def test_packages_and_libraries_on_search_paths_are_there(
    desk, desk_runner, repo, tmp_path, bubblewrap
):
    repo.commit()
    for folder in ("packages", "driver-580/lib64"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "packages/hosts_cupy.py").touch()
    (tmp_path / "driver-580/lib64/libcuda.so").touch()
    (tmp_path / "driver").symlink_to("driver-580")
    env = {"PYTHONPATH": f"{tmp_path}/packages", "LD_LIBRARY_PATH": f"{tmp_path}/driver/lib64"}
    desk_runner(sandbox=bubblewrap, env=env)
    desk.offer(repo, "python -c 'import hosts_cupy'; ls $LD_LIBRARY_PATH/libcuda.so").passed()


ENGINE = """\
import os, sys
words = ["bwrap", "--unshare-all", "--proc", "/proc", "--dev", "/dev"]
for top in filter(os.path.exists, ("/usr", "/bin", "/lib", "/lib64")):
    words += ["--ro-bind", top, top]
options, command = sys.argv[1 : sys.argv.index("image")], sys.argv[sys.argv.index("image") + 1 :]
for option in options:
    source, target, mode = option.removeprefix("--volume=").split(":")
    words += [{"ro": "--ro-bind", "rw": "--bind"}[mode], source, target]
if not os.fork():  # as with Docker, the container outlives its client
    os.execvp("bwrap", words + command)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.usefixtures("bubblewrap")
def test_a_container_command(desk, desk_runner, repo, tmp_path, sleepers):
    (tmp_path / "engine.py").write_text(ENGINE)
    repo.commit({"a": "inside"})
    runner = desk_runner(sandbox=f"{sys.executable} {tmp_path}/engine.py {{mounts}} {{gpus}} image")
    check = f"cat a; git log -1; python -c 'import pytest'; test ! -e {tmp_path}/engine.py"
    assert "inside" in desk.offer(repo, check, UNTRUSTED).passed().log
    desk.offer(repo, sleepers.command)
    until(sleepers.count)
    runner.kill()
    until(lambda: sleepers.count() == 0)
