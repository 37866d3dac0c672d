"""An installed Lockstep has all that it needs: the example, kernels, templates and migrations."""

import json
import shutil
import site
import subprocess
import sys
import venv

from tests.support.programs import ROOT


def test_a_wheel_runs_demo_and_bench_outside_the_checkout(tmp_path, user_env, repo):
    def run(*command, cwd=tmp_path):
        return subprocess.run(command, cwd=cwd, env=user_env, capture_output=True, text=True)

    # This environment lends the dependencies, but not the checkout: its .pth files are not read.
    venv.create(tmp_path / "env")
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python"]
    done = run(*pip, "install", "--no-deps", "--no-build-isolation", "--ignore-installed", ROOT)
    assert done.returncode == 0, done.stderr
    assert (packages / "bench_suite/suite/kernel.cu").exists()
    lockstep = tmp_path / "env/bin/lockstep"

    demo = run(lockstep, "demo")
    assert demo.returncode == 0, demo.stderr
    assert "| tinygpu/softmax | 🔴 regressed |" in demo.stdout

    shutil.copytree(ROOT / "examples/demo/main", repo.path, dirs_exist_ok=True)
    repo.commit()
    shutil.copytree(ROOT / "examples/demo/branch", repo.path, dirs_exist_ok=True)
    bench = run(lockstep, "bench", "-k", "softmax", "--format", "json", cwd=repo.path)
    assert [row["verdict"] for row in json.loads(bench.stdout)["benchmarks"]] == ["regressed"]
