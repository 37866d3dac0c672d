import subprocess
from collections import Counter

import pytest

from service.pipeline.config import load
from service.pipeline.plan import Trigger, plan, readiness
from tests.support.programs import ROOT

EXAMPLES = ROOT / "examples/pipelines"


def planned(example, event="pull_request", **details):
    config = load((EXAMPLES / example / "lockstep.toml").read_bytes(), [])
    return plan(config, Trigger(event, **details), config)


def tiers(jobs, failing=None):
    """How many cells of each job start together, wave by wave."""
    by_label = {job.spec.label: job for job in jobs}
    states = {label: "skipped" if job.skip else "waiting" for label, job in by_label.items()}
    soft = [failing] if failing and by_label[failing].is_soft("failed", 1) else []
    waves = []
    while ready := readiness(jobs, states, soft).ready:
        waves.append(Counter(by_label[label].spec.name for label in ready))
        states |= {label: "failed" if label == failing else "passed" for label in ready}
    return waves


LAST_TIER = {"downstream": 2, "sanitizer": 1, "multi-gpu": 1, "benchmarks": 1}


def test_cuda_jl_runs_in_three_tiers_even_when_nightly_fails():
    jobs = planned("cuda-jl")
    assert tiers(jobs, "julia (julia=nightly)") == [{"julia": 5}, {"toolkit": 14}, LAST_TIER]
    specs = {job.spec.label: job.spec for job in jobs}
    assert specs["julia (julia=1.10)"].env["JULIAUP_CHANNEL"] == "1.10"
    assert specs["multi-gpu"].gpus == 2
    assert specs["benchmarks"].tags == ["cuda", "gpu=h100"]
    assert specs["downstream (package=EnzymeAD/Enzyme.jl)"].downstream.ref == "main"


def test_cuda_jl_drafts_run_only_the_first_tier():
    assert tiers(planned("cuda-jl", draft=True)) == [{"julia": 5}]


def test_cuda_jl_measures_even_when_a_toolkit_fails():
    assert tiers(planned("cuda-jl"), "toolkit (cuda=12.0)")[-1] == {"benchmarks": 1}


def test_cuda_jl_can_run_one_late_job_at_once():
    assert tiers(planned("cuda-jl", message="[only sanitizer]")) == [{"sanitizer": 1}]


def test_the_cupy_library():
    code = planned("cupy-library", changed_paths=["src/scan.py"])
    assert tiers(code) == [{"lint": 1}, {"test": 2}, {"bench": 1}]
    assert tiers(planned("cupy-library", changed_paths=["docs/a.rst"])) == [{"lint": 1}]
    assert tiers(planned("cupy-library", "tag", tag="v1"))[-1] == {"bench": 1, "wheel": 1}
    assert tiers(planned("cupy-library", "schedule", schedule="nightly")) == [{"test": 2}]


def test_the_julia_package():
    assert tiers(planned("julia-package", changed_paths=["src/A.jl"])) == [
        {"test": 1},
        {"bench": 1},
    ]
    assert tiers(planned("julia-package", changed_paths=["test/a.jl"])) == [{"test": 1}]


@pytest.mark.parametrize("example", sorted(path.name for path in EXAMPLES.iterdir()))
def test_every_command_is_valid_shell(example):
    for command in {text for job in planned(example) for text in (job.spec.setup, job.spec.run)}:
        assert subprocess.run(["sh", "-n", "-c", command or ""]).returncode == 0, command
