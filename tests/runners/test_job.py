"""One job, from its lease to its result, on a real runner process."""

import os

import pytest

from tests.support.programs import need
from tests.support.repos import Repo
from tests.support.service import until


def test_a_command_gets_its_commit_and_variables(desk, desk_runner, repo, either_sandbox):
    commit = repo.commit({"version": "first"})
    repo.git("tag", "v1")
    repo.commit({"version": "second"})
    job = desk.offer(
        repo,
        "echo $(cat version) $(git describe --tags) $MATRIX_CUPY $LOCKSTEP_BRANCH "
        "$LOCKSTEP_PULL_REQUEST $LOCKSTEP_COMMIT",
        {"head": desk.source(repo, commit), "branch": "$(false)", "pull_request": 7},
        env={"MATRIX_CUPY": "14.2"},
    )
    assert desk_runner("--once", sandbox=either_sandbox).wait() == 0
    assert f"first v1 14.2 $(false) 7 {commit}\n" in job.passed().log
    assert job.result.environment.packages["pytest"] == pytest.__version__
    assert job.result.environment.backend == "cpu"


def test_each_ending_is_told_apart(desk, desk_runner, repo, sleepers):
    repo.commit()
    gone = desk.source(repo) | {"commit": "1" * 40}
    jobs = {
        ("failed", 3): desk.offer(repo, "sh -c 'exit 3'\ntrue"),
        ("failed", 75): desk.offer(repo, "exit 75"),
        ("failed", 139): desk.offer(repo, "kill -SEGV $$"),
        ("setup_failed", 4): desk.offer(repo, "true", setup="exit 4"),
        ("timed_out", None): desk.offer(repo, sleepers.command, timeout=1),
        ("infrastructure", None): desk.offer(repo, "true", {"head": gone}),
    }
    desk_runner()
    for expected, job in jobs.items():
        assert (job.result.ending, job.result.exit_status) == expected
        assert job.log.endswith(f"--- {job.result.message}\n")
    assert sleepers.count() == 0


def test_a_gpu_job_never_falls_back_to_the_processor(desk, desk_runner, repo):
    repo.commit()
    desk_runner("--tags", "cuda")
    for wish in ({"backend": "cuda"}, {"tags": ["cuda"]}, {"gpus": 1}):
        job = desk.offer(repo, kind="benchmarks", benchmarks=["builtin"], **wish)
        assert job.result.ending == "infrastructure"
        assert "GPU" in job.result.message


def test_a_measurement_runs_whole_in_the_sandbox(desk, desk_runner, repo, either_sandbox):
    benchmark = """
        from bench_suite import benchmark
        import library

        @benchmark("work")
        def work(xp):
            return library.work
    """
    library = "def work(): return sum(range({}))"
    base = repo.commit({"benchmarks/work.py": benchmark, "library.py": library.format(100)})
    repo.commit({"library.py": library.format(10_000)})
    lease = {"base": desk.source(repo, base)}
    job = desk.offer(repo, lease=lease, kind="benchmarks", benchmarks=["benchmarks"])
    desk_runner(sandbox=either_sandbox)
    (row,) = job.passed().result.measurement.benchmarks
    assert min(row.generations[0].head) > 5 * min(row.generations[0].base)


def test_cancelling_ends_daemons_and_those_that_ignore_it(
    desk, desk_runner, repo, sleepers, either_sandbox
):
    repo.commit()
    job = desk.offer(
        repo,
        f"""
        (trap '' TERM; setsid env -i {sleepers.command} >/dev/null 2>&1 &)
        trap 'echo tidied; exit' TERM
        echo live
        {sleepers.command} & wait
        """,
    )
    desk_runner(sandbox=either_sandbox)
    until(lambda: "live\n" in job.log and sleepers.count() == 2)
    job.cancel = True
    assert job.result.ending == "cancelled"
    assert "tidied" in job.log
    assert sleepers.count() == 0


def test_files_are_uploaded_from_a_failed_job_and_only_from_its_checkout(
    desk, desk_runner, repo, tmp_path
):
    repo.commit()
    (tmp_path / "private").mkdir()
    (outside := tmp_path / "private/key").write_text("the host's")
    job = desk.offer(
        repo,
        f"""
        mkdir -p out/deep; echo a > junit.xml; echo b > out/deep/plot.png; echo c > out/x.xml
        ln -s {outside} out/link; ln -s {outside.parent} folder; mkfifo out/pipe
        ln -s ../junit.xml out/latest; exit 1
        """,
        junit=["./*.xml"],
        coverage=["lcov.info"],
        artifacts=["out", "folder/*", str(outside), "../../../../../private/*"],
    )
    desk_runner()
    assert job.result.ending == "failed"
    assert job.files == {
        ("junit", "junit.xml"): b"a\n",
        ("artifact", "out/deep/plot.png"): b"b\n",
        ("artifact", "out/x.xml"): b"c\n",
        ("artifact", "out/latest"): b"a\n",
    }
    assert "no coverage file matches lcov.info" in job.result.message
    assert "out/link was not uploaded" in job.result.message


def test_secrets_are_masked_in_logs_files_and_messages(desk, desk_runner, repo):
    repo.commit()
    job = desk.offer(
        repo,
        """
        printf 'got hunter'; sleep 0.3; echo 2-xyz
        echo "<a>$KEY</a>" | tee junit.xml > "log-$KEY"; mkfifo "log-pipe-$KEY"
        """,
        {"secrets": {"KEY": "hunter2-xyz"}},
        junit=["junit.xml"],
        artifacts=["log-*"],
    )
    desk_runner()
    assert "got ***\n" in job.passed().log
    assert job.files == {
        ("junit", "junit.xml"): b"<a>***</a>\n",
        ("artifact", "log-***"): b"<a>***********</a>\n",
    }
    assert job.result.message.startswith("log-pipe-*** was not uploaded")


def test_a_downstream_job_runs_in_the_other_repository(desk, desk_runner, repo, tmp_path):
    repo.commit({"api": "v2"})
    user = Repo(tmp_path / "user")
    user.commit({"needs": "v2"})
    lease = {"downstream": desk.source(user)}
    spec = {"downstream": {"repository": "acme/user", "ref": "main"}}
    spec["setup"] = "cp $LOCKSTEP_UPSTREAM/api installed"
    desk_runner()
    desk.offer(repo, "cmp needs installed", lease, **spec).passed()
    repo.commit({"api": "v3"})
    assert desk.offer(repo, "cmp needs installed", lease, **spec).result.ending == "failed"
    repo.commit({"api": None})
    assert desk.offer(repo, "true", lease, **spec).result.ending == "setup_failed"


def test_pins_hold_and_fresh_resolves_anew(
    desk, desk_runner, repo, local_wheels, tmp_path, bubblewrap
):
    repo.commit()
    local_wheels.release("dep", "1.0")
    (tmp_path / "pip.conf").write_text(f"[global]\nfind-links={local_wheels.path.as_uri()}\n")
    env = {"PIP_FIND_LINKS": "", "PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}
    desk_runner(sandbox=bubblewrap, env=env)

    def resolved(**lease):
        job = desk.offer(repo, "python -c 'import dep'", lease, setup="pip install dep")
        return job.passed().result.environment.packages["dep"]

    assert resolved() == "1.0"
    local_wheels.release("dep", "2.0")
    assert resolved() == "1.0"
    assert resolved(fresh=True) == "2.0"
    assert resolved(pins={"dep": "1.0", "--index-url": "x"}) == "1.0"


def test_set_up_can_install_from_a_mirror_on_disk(
    desk, desk_runner, repo, local_wheels, tmp_path, bubblewrap
):
    repo.commit()
    local_wheels.release("dep", "1.0")
    (page := tmp_path / "mirror/simple/dep").mkdir(parents=True)
    local_wheels.path.rename(tmp_path / "mirror/packages")
    (page / "index.html").write_text('<a href="../../packages/dep-1.0-py3-none-any.whl">dep</a>')
    env = {"PIP_NO_INDEX": "0", "PIP_FIND_LINKS": "", "PIP_CONFIG_FILE": os.devnull}
    env |= {"PIP_INDEX_URL": page.parent.as_uri(), "PIP_EXTRA_INDEX_URL": page.parent.as_uri()}
    desk_runner(sandbox=bubblewrap, env=env)
    desk.offer(repo, "python -c 'import dep'", setup="pip install dep").passed()


def test_a_julia_package_is_compiled_into_the_cache_and_its_manifest_recorded(
    desk, desk_runner, repo, bubblewrap
):
    need("julia")
    manifest = """
        manifest_format = "2.0"
        [[deps.Jll]]
        uuid = "d1e2174e-dfdc-576e-b43e-73b79eb1aca8"
        version = "0.4.3"
    """
    repo.commit({"Manifest.toml": manifest})
    project = 'name = "Tiny"\nuuid = "7876af07-990d-54b4-ab0e-23690620f79a"'
    repo.commit({"Project.toml": project, "src/Tiny.jl": "module Tiny; answer() = 42; end"})
    run = "julia --project -e 'using Tiny; println(Tiny.answer())'"
    job = desk.offer(repo, f"{run}; ls $XDG_CACHE_HOME/julia-compiled/*/Tiny")
    desk_runner(sandbox=bubblewrap)
    assert "42\n" in job.passed().log
    assert job.result.environment.packages["Jll"] == "0.4.3"
