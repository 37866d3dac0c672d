import json

JOBS = """
    [jobs.test]
    run = "pytest"
    matrix.cupy = ["13.6", "14.2"]
    paths = ["src/"]

    [jobs.bench]
    benchmarks = "builtin"
    needs = "test"
    drafts = false
"""


def running(lockstep, *arguments, cwd):
    done = lockstep("check", "--format", "json", *arguments, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return [job["label"] for job in json.loads(done.stdout)["jobs"] if not job["skip"]]


def test_it_lists_the_jobs_from_any_folder_of_the_checkout(lockstep, repo):
    repo.commit({"lockstep.toml": JOBS, "src/a.py": ""})
    done = lockstep("check", "--draft", cwd=repo.path / "src")
    assert done.returncode == 0
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        "Job Kind Tags Plan",
        "test (cupy=13.6) command runs",
        "test (cupy=14.2) command runs",
        "bench benchmarks skipped: held until the draft is marked ready",
    ]
    assert "lockstep.toml is valid. 2 of 3 jobs would run" in done.stderr


def test_a_bad_file_is_named_with_its_fix_outside_git_too(lockstep, tmp_path):
    (tmp_path / "lockstep.toml").write_text('[jobs.a]\nrn = "x"')
    done = lockstep("check")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "lockstep: lockstep.toml: jobs.a.rn: unknown key; did you mean 'run'?\n"


def test_no_file_is_valid_unless_one_was_named(lockstep, tmp_path):
    assert running(lockstep, cwd=tmp_path) == ["bench"]
    assert lockstep("check", "other.toml").returncode == 2


def test_the_last_message_counts_only_while_nothing_is_uncommitted(lockstep, repo):
    repo.commit({"lockstep.toml": JOBS}, "Tune [skip test]")
    assert running(lockstep, cwd=repo.path) == ["bench"]
    repo.write({"new.py": ""})
    assert len(running(lockstep, cwd=repo.path)) == 3
    assert running(lockstep, "--commit", "HEAD", cwd=repo.path) == ["bench"]


def test_a_base_brings_path_filters_and_its_required_jobs(lockstep, repo):
    repo.commit({"lockstep.toml": JOBS})
    repo.git("switch", "--create", "topic")
    repo.commit({"README.md": "Hello"})
    repo.write({"src/new.py": ""})
    assert running(lockstep, "--base", "main", "--commit", "topic", cwd=repo.path) == ["bench"]
    assert len(running(lockstep, "--base", "main", cwd=repo.path)) == 3
    repo.write({"lockstep.toml": '[jobs.easy]\nrun = "true"'})
    assert "this change removes the job" in lockstep("check", "--base=main", cwd=repo.path).stdout


def test_benchmarks_that_no_job_times_are_pointed_out(lockstep, repo):
    repo.commit({"lockstep.toml": '[jobs.test]\nrun = "true"'})
    assert "No job times" not in lockstep("check", cwd=repo.path).stderr
    repo.write({"benchmarks/scan.py": ""})
    assert "No job times benchmarks/" in lockstep("check", cwd=repo.path).stderr
