"""A first lockstep.toml, fitted to the files that a project has."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress

from service.pipeline.config import BENCHMARK_FOLDER

PYTHON_PACKAGE_FILES = ("pyproject.toml", "setup.py")
PROJECT_FILES = (*PYTHON_PACKAGE_FILES, "requirements.txt", "Project.toml", "Makefile")
USES_CUDA = re.compile(r"\b(cupy|cuda)", re.IGNORECASE)

JULIA = """\
setup = "julia --project -e 'using Pkg; Pkg.instantiate()'"

[jobs.test]
run = '''
julia --project -e 'using Pkg; Pkg.test(julia_args=["--code-coverage=$(pwd())/lcov-%p.info"])'
'''
coverage = "lcov-*.info"
"""
PYTHON = """\
setup = "pip install {requirements}pytest pytest-cov"

[jobs.test]
run = "python -m pytest --junitxml=junit.xml --cov --cov-report=xml"
junit = "junit.xml"
coverage = "coverage.xml"
"""
MAKE = """\
[jobs.test]
run = "make test"
# junit = "junit.xml"
"""
BENCH = """\
[jobs.bench]
benchmarks = ["{source}"]
threshold = "2%"
"""
BENCH_HINT = """\
# Benchmarks written with Lockstep's @benchmark, once you have some.
# [jobs.bench]
# benchmarks = ["benchmarks"]

# Or benchmarks in any language: a command that writes a result file.
# [jobs.bench]
# run = "./benchmark --json out.json"
# results = "out.json"
"""


def starter(files: Mapping[str, str]) -> str:
    """`files` holds the text of those PROJECT_FILES and benchmark files that exist."""
    on_gpu = any(USES_CUDA.search(files.get(name, "")) for name in PROJECT_FILES)
    tags = 'tags = ["cuda"]\n' if on_gpu else '# tags = ["cuda"]  # only runners with a GPU\n'
    test = _test_job(files)
    if any("bench_suite" in text for name, text in files.items() if name not in PROJECT_FILES):
        bench = BENCH.format(source=BENCHMARK_FOLDER) + tags
    else:
        bench = BENCH_HINT if test else BENCH.format(source="builtin") + tags
    heading = "# `lockstep check` validates this file and lists its jobs.\n"
    return "\n".join(filter(None, [heading, test and test + tags, bench]))


def _test_job(files: Mapping[str, str]) -> str:
    if "Project.toml" in files:
        return JULIA
    if any(name in files for name in PYTHON_PACKAGE_FILES):
        return PYTHON.format(requirements=f"-e '.{_test_extra(files.get('pyproject.toml', ''))}' ")
    if "requirements.txt" in files:
        return PYTHON.format(requirements="-r requirements.txt ")
    return MAKE if "Makefile" in files else ""


def _test_extra(pyproject: str) -> str:
    with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
        extras = tomllib.loads(pyproject)["project"]["optional-dependencies"]
        return next((f"[{name}]" for name in ("test", "tests", "dev") if name in extras), "")
    return ""
