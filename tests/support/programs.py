"""Programs and outside samples that tests need, and the lockstep command itself."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
LOCKSTEP = [str(Path(sys.executable).with_name("lockstep"))]


def missing(what):
    """Skip by name. In CI, where everything is installed, a skip would hide a test."""
    if os.environ.get("REQUIRE_PROGRAMS"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def need(program):
    return shutil.which(program) or missing(program)


def sample(path):
    """A file of other projects' that is kept beside the checkout, not in it."""
    if not (SHARED / path).exists():
        pytest.skip(f"the outside sample {path} is absent")
    return SHARED / path


@pytest.fixture
def user_env(tmp_path):
    """A user's variables, with nothing of Lockstep's shared between tests."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("LOCKSTEP_")}
    return inherited | {
        "LOCKSTEP_DATA_DIR": str(tmp_path / "data"),
        "LOCKSTEP_CACHE_DIR": str(tmp_path / "cache"),
        "LOCKSTEP_LOCK_DIR": str(tmp_path / "locks"),
    }


@pytest.fixture
def lockstep(user_env, tmp_path):
    """Runs the command as a user would, and returns the finished process."""

    def run(*arguments, cwd=tmp_path, env=None, **options):
        return subprocess.run(
            [*LOCKSTEP, *map(str, arguments)],
            cwd=cwd,
            env=user_env | (env or {}),
            capture_output=True,
            text=True,
            **options,
        )

    return run
