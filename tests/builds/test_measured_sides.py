"""What a real runner measures when a pull request's two sides are not alike."""

import pytest

from tests.support.pipelines import branch

BENCHMARK = """
    import work
    from bench_suite import benchmark

    @benchmark("{0}")
    def timed(xp):
        return work.run
"""
FILES = {
    "work.py": "def run(): return sum(range(1000))",
    "quick/a.py": BENCHMARK.format("quick"),
    "slow/a.py": BENCHMARK.format("slow"),
    "old/a.py": BENCHMARK.format("old"),
}


def built(server, repo, sandbox, base, head):
    repo.commit(FILES | base)
    hub = server.add(repo)
    server.start_runner(sandbox=sandbox)
    commit = branch(repo, files=head)
    comment = server.final_comment(hub, server.deliver(hub.open_pull("change")).number)
    [job] = server.report(server.builds()[-1])["jobs"]
    rows = job["comparison"]["rows"] if job["comparison"] else []
    return comment, hub.checks(commit)["lockstep"], {row["name"]: row["verdict"] for row in rows}


@pytest.mark.parametrize("mended", [True, False])
def test_a_base_that_does_not_build_is_not_held_against_the_change(
    server, repo, bubblewrap, mended
):
    server.use_app()
    config = 'setup = "sh build.sh"\n[jobs.bench]\nbenchmarks = "quick"'
    base = {"lockstep.toml": config, "build.sh": "exit 3"}
    head = {"build.sh": "true" if mended else "exit 4"}
    comment, check, verdicts = built(server, repo, bubblewrap, base, head)
    if mended:
        said = "set-up failed on the base with exit status 3, so the head was timed alone"
        assert said in comment.partition("<details>")[0]
        assert (check, verdicts) == ("neutral", {"quick": "added"})
    else:
        assert "set-up failed on the head with exit status 4" in comment
        assert check == "failure"


def test_benchmarks_taken_off_the_list_still_run_or_are_named_as_gone(server, repo, bubblewrap):
    base = {"lockstep.toml": '[jobs.bench]\nbenchmarks = ["quick", "slow", "old"]'}
    head = {
        "lockstep.toml": '[jobs.bench]\nbenchmarks = "quick"',
        "work.py": "def run(): return sum(range(20_000))",
        "old/a.py": None,
    }
    comment, check, verdicts = built(server, repo, bubblewrap, base, head)
    assert verdicts == {"quick": "regressed", "slow": "regressed"}
    assert "benchmarks in old are gone" in comment.partition("<details>")[0]
    assert check == "failure" and "keeps the base's list of benchmarks" in comment
