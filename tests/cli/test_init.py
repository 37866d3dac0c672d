import pytest

from service.pipeline.config import load

PYPROJECT = """
    [project]
    dependencies = ["cupy-cuda12x"]
    optional-dependencies.tests = ["hypothesis"]
"""


@pytest.mark.parametrize(
    ("files", "jobs", "setup", "tags"),
    [
        ({}, ["bench"], None, []),
        (
            {"pyproject.toml": PYPROJECT, "benchmarks/a.py": "from bench_suite import benchmark"},
            ["test", "bench"],
            "pip install -e '.[tests]' pytest pytest-cov",
            ["cuda"],
        ),
        (
            {"setup.py": "", "benchmarks/a.py": "def time_it(): pass"},
            ["test"],
            "pip install -e '.' pytest pytest-cov",
            [],
        ),
        (
            {"Project.toml": '[deps]\nCUDA = "052768ef"'},
            ["test"],
            "julia --project -e 'using Pkg; Pkg.instantiate()'",
            ["cuda"],
        ),
        ({"Makefile": "test:"}, ["test"], None, []),
    ],
)
def test_the_first_file_fits_the_project(lockstep, repo, files, jobs, setup, tags):
    repo.write(files | {"sub/file": ""})
    assert lockstep("init", cwd=repo.path / "sub").returncode == 0
    cells = load((repo.path / "lockstep.toml").read_bytes(), files).cells
    assert [(c.spec.name, c.spec.setup, c.spec.tags) for c in cells] == [
        (name, setup, tags) for name in jobs
    ]


def test_an_existing_file_is_left_alone(lockstep, tmp_path):
    (tmp_path / "lockstep.toml").write_text("# mine")
    done = lockstep("init")
    assert (done.returncode, "exists already" in done.stderr) == (2, True)
    assert "[jobs.bench]" in lockstep("init", "--print").stdout
    assert (tmp_path / "lockstep.toml").read_text() == "# mine"
