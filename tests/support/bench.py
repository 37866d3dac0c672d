"""A small project to time, and `lockstep bench` on it."""

import json

import pytest

# Spinning on the clock takes the same time however loaded the machine is.
LIBRARY = """
    import time

    def work(microseconds={}):
        end = time.perf_counter() + microseconds / 1e6
        while time.perf_counter() < end:
            pass
    """
BENCHMARK = """
    import lib
    from bench_suite import benchmark

    @benchmark("work", threshold="10%")
    def work(xp):
        return lib.work
    """


@pytest.fixture
def bench(lockstep, repo):
    def run(*arguments, status, **options):
        done = lockstep(
            "bench", "--backend", "cpu", "--format", "json", *arguments, cwd=repo.path, **options
        )
        assert done.returncode == status, done.stderr + done.stdout[:3000]
        report = json.loads(done.stdout)
        return {row["name"]: row for row in report["benchmarks"]} | {"": report}

    return run
