import json

import pytest

from tests.support.service import until

CONFIG = """
    setup = "test ! -e broken"

    [jobs.bench]
    benchmarks = ["benchmarks"]
"""
BENCHMARK = """
    import work
    from bench_suite import benchmark

    @benchmark("sum")
    def total(xp):
        return work.total
"""
TOOL_CONFIG = """
    [jobs.bench]
    run = "cp costs.json out.json"
    results = "out.json"
"""


def work(count):
    return f"def total():\n    return sum(range({count}))\n"


def test_a_planted_slowdown_in_thirty_commits_is_found_past_one_that_does_not_build(repo, lockstep):
    files = {"lockstep.toml": CONFIG, "benchmarks/sums.py": BENCHMARK, "work.py": work(2000)}
    edits = {0: files, 14: {"broken": ""}, 15: {"broken": None}, 19: {"work.py": work(8000)}}
    commits = [repo.commit(edits.get(number)) for number in range(30)]
    done = lockstep("bisect", commits[0], "--backend", "cpu", "--format", "json", cwd=repo.path)
    assert done.returncode == 1, done.stderr
    answer = json.loads(done.stdout)
    assert (answer["benchmark"], answer["culprit"]) == ("sum", commits[19])
    assert [each["head"] for each in answer["probes"] if not each["row"]] == [commits[14]]
    assert repo.git("status", "--porcelain") == "" and repo.git("rev-parse", "HEAD") == commits[-1]


@pytest.mark.parametrize(
    "good, status, said", [("HEAD~1", 0, "no slowdown"), ("HEAD", 2, "ancestor")]
)
def test_nothing_to_find(repo, lockstep, good, status, said):
    costs = json.dumps([{"name": "a", "value": 1, "unit": "s"}])
    repo.commit({"lockstep.toml": TOOL_CONFIG, "costs.json": costs})
    repo.commit()
    done = lockstep("bisect", good, "--backend", "cpu", cwd=repo.path)
    assert done.returncode == status and said in done.stdout + done.stderr


def test_a_speed_up_is_no_slowdown(repo, lockstep):
    for time in 2, 1:
        costs = json.dumps([{"name": "a", "value": time, "unit": "s"}])
        repo.commit({"lockstep.toml": TOOL_CONFIG, "costs.json": costs})
    done = lockstep("bisect", "HEAD~1", "--backend", "cpu", cwd=repo.path)
    assert done.returncode == 0 and "is improved" in done.stdout


def test_on_the_runners(history, service, repo):
    def costs(time):
        rows = [{"name": "a", "value": 1, "unit": "s"}, {"name": "b", "value": time, "unit": "s"}]
        return {"lockstep.toml": TOOL_CONFIG, "costs.json": json.dumps(rows)}

    good, _, guilty = repo.commit(costs(1)), repo.commit(), repo.commit(costs(1.1))
    service.start_runner()
    done = service.run("bisect", good, "--repo", "acme/kernels")
    assert done.stdout == f"The first slow commit for b is {guilty} (ratio 1.100).\n", done.stderr
    assert service.get("/api/repos/acme/kernels/series")["items"] == []


def test_a_forks_commits_stay_untrusted(history, service, repo):
    repo.git("checkout", "--quiet", "-b", "theirs")
    head = repo.commit()
    number = history.hub.open_pull("theirs", fork=True).number
    repo.git("checkout", "--quiet", "main")
    repo.git("branch", "-D", "theirs")
    path = "/api/repos/acme/kernels"
    assert not service.post(f"{path}/bisections", good="main", bad=f"pull/{number}/head")["trusted"]
    runner = service.scripted(tags=["cuda"], gpus=1, free_gpus=1)
    build = until(service.builds)[0]
    assert "approve" in service.jobs(build)[0]["message"] and runner.ask() is None
    service.post(f"/api/builds/{build['id']}/approve", commit=head)
    assert runner.take().trusted is False
