"""Server, runner and stand-in, with nothing scripted."""

from tests.support.postgres import on_both

BENCHMARKS = """
    import work
    from bench_suite import benchmark

    @benchmark("changed")
    def changed(xp):
        return work.changed

    @benchmark("steady")
    def steady(xp):
        return work.steady
"""
WORK = """
    def changed():
        return sum(range({size}))

    def steady():
        return sum(range(2000))
"""


@on_both
def test_a_pull_request_gets_its_benchmark_comment(service, repo):
    base = repo.commit(
        {
            "benchmarks/work_speed.py": BENCHMARKS,
            "work.py": WORK.format(size=2000),
            "lockstep.toml": '[jobs.bench]\nbenchmarks = "benchmarks"\nthreshold = "30%"',
        }
    )
    hub = service.add(repo)
    repo.git("switch", "--create", "slower")
    head = repo.commit({"work.py": WORK.format(size=10_000)})
    service.start_runner()

    number = service.deliver(hub.open_pull("slower")).number

    comment = service.final_comment(hub, number)
    assert "1 benchmark regressed" in comment
    assert f"Current: {head[:7]}" in comment and f"Previous: {base[:7]}" in comment
    assert hub.checks(head) == {"lockstep": "failure"}
    [build] = service.builds()
    rows = service.report(build)["jobs"][0]["comparison"]["rows"]
    assert [row["name"] for row in rows if row["verdict"] == "regressed"] == ["changed"]
    stored = service.get(f"/api/jobs/{service.jobs(build)[0]['id']}/measurement")
    assert stored["head"]["backend"] == "cpu" and "numpy" in stored["head"]["packages"]
    assert all(row["generations"][0]["base"] for row in stored["benchmarks"])
