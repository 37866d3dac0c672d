"""Real pytest, Julia and pip, from the event to what GitHub shows, with nothing scripted."""

import re

from tests.support.programs import need
from tests.support.service import until

PYTEST_PROJECT = {
    "lockstep.toml": """
        [jobs.test]
        run = "python -m pytest --junitxml=junit.xml"
        matrix = { dtype = ["int", "float"] }
        junit = "junit.xml"

        [jobs.package]
        run = "true"
        needs = ["test"]
    """,
    "scans.py": """
        import itertools

        def cumsum(values):
            return list(itertools.accumulate(values))
    """,
    "test_scans.py": """
        import builtins, os
        import pytest
        from scans import cumsum

        dtype = getattr(builtins, os.environ["MATRIX_DTYPE"])

        def test_empty():
            assert cumsum([]) == []

        def test_sum():
            assert cumsum([dtype(1), dtype(2)]) == [1, 3]

        def test_known_fault():
            assert cumsum([dtype(0.1)] * 3)[-1] == dtype(0.3)

        @pytest.mark.skip(reason="needs a GPU")
        def test_on_device():
            assert cumsum([1]) == [1]
    """,
}
JULIA_PACKAGE = {
    "Project.toml": """
        name = "Scans"
        uuid = "7f3c1a52-0c55-4c0b-9d1e-3b1f6a5d2c41"
        version = "0.1.0"

        [extras]
        Test = "8dfed614-e22c-5e08-85e1-65c5234f0b40"

        [targets]
        test = ["Test"]
    """,
    "Empty/Registry.toml": """
        name = "Empty"
        uuid = "0b6f0d0e-5d0c-4f43-8a55-6f1f4f0c9a11"

        [packages]
    """,
    "src/Scans.jl": """\
        module Scans

        function scan(values)
            return accumulate(+, values)
        end

        end
    """,
    "test/empty.jl": "@test isempty(Scans.scan(Int[]))\n",
    "test/sums.jl": "@test Scans.scan([1, 2]) == [1, 3]\n",
    # ParallelTestRunner is not in the standard library, so this prints its table.
    "test/runtests.jl": """
        using Scans, Test

        println("Test (Worker) │ time (s) │ GC (s) │ Alloc (MB) │ RSS (MB) │")
        Test.TESTSET_PRINT_ENABLE[] = false
        failures = []
        for name in ("empty", "sums")
            try
                run = @timed @testset "$name" begin
                    include("$name.jl")
                end
                figures = (run.time, run.gctime, run.bytes / 2^20, Sys.maxrss() / 2^20)
                println("$name (1) │ ", join(figures, " │ "), " │")
            catch error
                printstyled("$name (1) │ failed at $(time())\\n", color=:red)
                append!(failures, name .=> error.errors_and_fails)
            end
        end
        for (name, failure) in failures
            println("Error in testset $name:\\n", failure)
        end
        isempty(failures) || error("Test run finished with errors")
    """,
}


def edited(project, path, old, new):
    return {path: project[path].replace(old, new)}


def row(comment, label):
    return re.search(rf"^\| \[?{re.escape(label)}.*", comment, re.MULTILINE)[0]


def test_a_pytest_project(service, repo):
    repo.commit(PYTEST_PROJECT)
    hub = service.add(repo)
    repo.git("switch", "--create", "change")
    broken = repo.commit(edited(PYTEST_PROJECT, "scans.py", "(values))", "(values, max))"))
    service.start_runner()

    number = service.deliver(hub.open_pull("change")).number

    comment = service.final_comment(hub, number)
    assert "### ❌ 1 test newly failing; 2 jobs failed, 1 blocked" in comment
    assert "❌ test\\_scans::test\\_sum · in test (dtype=int), test (dtype=float)" in comment
    assert "assert [1, 2] == [1, 3]" in comment
    assert "passes on the base" in row(comment, "test (dtype=int)")
    assert "fails on the base too" in row(comment, "test (dtype=float)")
    assert "1 test already failing on the base" in comment
    assert "| test\\_scans::test\\_known\\_fault | test (dtype=float) |" in comment
    assert hub.checks(broken) == {"lockstep": "failure"}

    tolerant = edited(PYTEST_PROJECT, "test_scans.py", "dtype(0.3)", "pytest.approx(dtype(0.3))")
    mended = repo.commit(PYTEST_PROJECT | tolerant)
    service.deliver(hub.update_pull(number))

    comment = service.final_comment(hub, number)
    assert "### ✅ 3 jobs passed" in comment
    assert "tests: 6 passed, 2 skipped" in comment
    assert hub.checks(mended) == {"lockstep": "success"}


def test_a_julia_package_with_the_file_that_init_writes(service, repo):
    need("julia")
    repo.write(JULIA_PACKAGE)
    assert service.run("init", cwd=repo.path).returncode == 0
    # With an empty registry in place, Pkg downloads nothing.
    written = (repo.path / "lockstep.toml").read_text()
    offline = 'env.JULIA_PKG_OFFLINE = true\nsetup = "cp -r Empty ~/.julia/registries/; '
    repo.commit({"lockstep.toml": written.replace('setup = "', offline)})
    hub = service.add(repo)
    repo.git("switch", "--create", "change")
    head = repo.commit(edited(JULIA_PACKAGE, "src/Scans.jl", "(+,", "(*,"))
    service.start_runner()

    number = service.deliver(hub.open_pull("change")).number

    comment = service.final_comment(hub, number)
    assert "### ❌ 1 test newly failing; 1 job failed" in comment
    assert "❌ sums · in test" in comment
    assert "Evaluated: [1, 2] == [1, 3]" in comment
    assert "tests: 1 failed, 1 passed; passes on the base" in row(comment, "test")
    assert hub.checks(head) == {"lockstep": "failure"}
    assert "**Coverage**" in comment and "cannot read" not in comment


def test_a_new_release_of_a_dependency_is_found_and_pinned(service, repo, local_wheels):
    packages = ["arrays", "compiler", "plots"]
    pipeline = f"""
        schedules.nightly.cron = "0 3 1 1 *"

        [jobs.test]
        setup = "pip install {" ".join(packages)}"
        run = "python -c 'import compiler; assert compiler.VERSION == \\"0.4.3\\"'"
    """
    repo.commit({"lockstep.toml": pipeline})
    hub = service.add(repo)
    service.start_runner(env=local_wheels.env)

    def nightly(version):
        for name in packages:
            local_wheels.release(name, version)
        return service.run("submit", hub.name, "--schedule", "nightly")

    assert nightly("0.4.3").returncode == 0
    assert nightly("0.4.4").returncode == 1

    until(lambda: any("**Cause:**" in each["body"] for each in hub.issues.values()), "the cause")
    [issue] = hub.issues.values()
    assert issue["title"] == "Scheduled build: test failed with compiler 0.4.4"
    assert "```text\ncompiler==0.4.3\n```" in issue["body"]
    assert all(f"| {name} | 0.4.3 | 0.4.4 |" in issue["body"] for name in packages)
