"""Real pytest-cov and real Julia, from the webhook to the comment's coverage section."""

import textwrap

from tests.support.pipelines import branch
from tests.support.programs import need

SCANS = """\
def cumsum(values):
    total, sums = 0, []
    for value in values:
        total += value
        sums.append(total)
    return sums


def first(values):
    return values[0]
"""
MEAN = """

def mean(values):
    if not values:
        raise ValueError("no values")
    return sum(values) / len(values)
"""
PYTHON_TESTS = """
import os
from kernels import {module} as scans

def test_this_cells_part():
    if os.environ["MATRIX_PART"] == "scan":
        assert scans.cumsum([1, 2]) == [1, 3]
    else:
        assert scans.{other}([2, 2]) == 2
"""
PYTHON_PIPELINE = """
[jobs.test]
run = "python -m pytest -o pythonpath=src --cov=src --cov-branch --cov-report=xml"
matrix = { part = ["scan", "other"] }
coverage = "coverage.xml"
"""
JULIA_PIPELINE = """
[jobs.test]
run = "julia --project --code-coverage=lcov.info test/runtests.jl"
coverage = "lcov.info"
"""
JULIA_ARRAY = """\
function scan(values)
    return accumulate(+, values)
end

function total(values)
    return sum(values)
end
"""
JULIA_ADDED = """
function average(values)
    if isempty(values)
        error("no values")
    end
    return sum(values) / length(values)
end

function never_called(values)
    return reverse(values)
end
"""


def test_a_pytest_cov_project(service, repo):
    base = repo.commit(
        {
            "lockstep.toml": PYTHON_PIPELINE,
            "src/kernels/__init__.py": "",
            "src/kernels/scans.py": SCANS,
            "tests/test_scans.py": PYTHON_TESTS.format(module="scans", other="first"),
        }
    )
    hub = service.add(repo)
    change = {
        "src/kernels/scans.py": None,
        "src/kernels/sums.py": '"""Sums."""\n' + SCANS + MEAN,
        "tests/test_scans.py": PYTHON_TESTS.format(module="sums", other="mean"),
    }
    head = branch(repo, files=change)
    service.start_runner()

    comment = service.final_comment(hub, service.deliver(hub.open_pull("change")).number)

    assert "Patch coverage is 75.00%: 1 changed line is not covered." in comment
    assert "| src/kernels/sums.py | 75.00% | 1 | 16 |" in comment
    assert f"Project coverage is 83.33% (-16.67%), from 100.00% at {base[:7]}." in comment
    assert "| Changed lines | +4 | +3 | -8.33% |" in comment
    assert "| Unchanged lines | +0 | -1 | -8.33% |" in comment
    assert "| src/kernels/sums.py | 11 |" in comment
    assert "Branch hits 2 3 +1" in " ".join(comment.split())
    assert "not measured" not in comment
    assert hub.checks(head) == {"lockstep": "success"}


def test_a_julia_package(service, repo):
    need("julia")

    def package(*more):
        includes = "".join(f'include("{name}.jl")\n' for name in ("array", *more))
        return f"module Scans\n{includes}end\n"

    def tests(function):
        return textwrap.dedent(f"""
            using Scans, Test
            @test Scans.scan([1, 2]) == [1, 3]
            @test Scans.{function}([2]) == 2
        """)

    base = repo.commit(
        {
            "lockstep.toml": JULIA_PIPELINE + '[coverage]\nexclude = "test/"',
            "Project.toml": 'name = "Scans"\nuuid = "7f3c1a52-0c55-4c0b-9d1e-3b1f6a5d2c41"',
            "src/Scans.jl": package(),
            "src/array.jl": JULIA_ARRAY,  # Julia reports an array.jl of its own too
            "test/runtests.jl": tests("total"),
        }
    )
    hub = service.add(repo)
    change = {
        "src/Scans.jl": package("unused"),
        "src/array.jl": JULIA_ARRAY + JULIA_ADDED,
        "src/unused.jl": "unused(x) = x\n",
        "test/runtests.jl": tests("average"),
    }
    branch(repo, files=change)
    service.start_runner()

    comment = service.final_comment(hub, service.deliver(hub.open_pull("change")).number)

    assert "| src/array.jl | 75.00% | 1 | 11 |" in comment
    assert f"Project coverage is 83.33% (-16.67%), from 100.00% at {base[:7]}." in comment
    assert "| src/array.jl | 16 | no report has the function never\\_called" in comment
    assert "| src/unused.jl | 1 | no report has this file |" in comment
    assert (
        "| Unchanged lines in | No longer measured |\n|---|---|\n| src/array.jl | 5-6 |" in comment
    )
