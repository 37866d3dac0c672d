"""A job's own worker command."""

import shutil
import sys

import pytest

from tests.support.programs import ROOT, need


def test_a_julia_worker_catches_five_percent(repo, bench):
    need("julia")
    shutil.copytree(ROOT / "examples/julia-worker", repo.path, dirs_exist_ok=True)
    repo.commit()
    source = repo.path / "src/Orbits.jl"
    source.write_text(source.read_text().replace("20_000", "21_000"))
    rows = bench(status=1)
    assert rows["orbits/settle"]["verdict"] == "regressed"
    assert rows["orbits/settle"]["ratio"] == pytest.approx(1.05, abs=0.02)
    assert rows["orbits/collatz"]["verdict"] != "regressed"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("raise SystemExit(3)", "would not start: its process exited with status 3"),
        ("os.write(fd, b'hello\\n')", "broke the protocol"),
        ("os.write(fd, b'{}\\n{\"benchmarks\": [{}]}\\n')", "benchmarks.0.name: Field required"),
    ],
)
def test_a_faulty_worker_is_named(repo, lockstep, script, cause):
    repo.commit(
        {
            "w.py": f"import os, time\nfd = int(os.environ['LOCKSTEP_REPLY_FD'])\n{script}\n"
            "time.sleep(60)",
            "lockstep.toml": f"[jobs.bench]\nworker = '{sys.executable} w.py'",
        }
    )
    done = lockstep("bench", "--alone", "--backend", "cpu", cwd=repo.path)
    assert done.returncode == 2
    assert cause in done.stderr
