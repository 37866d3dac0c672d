import os
import pty
import re
import signal
import subprocess

import httpx

from tests.support.programs import LOCKSTEP
from tests.support.service import until


def test_the_demo_names_the_slowdown_and_nothing_else(lockstep, tmp_path):
    elsewhere = {"LOCKSTEP_DATABASE_URL": "postgresql://not-the-demos@/production?host=/nowhere"}
    done = lockstep("demo", env=elsewhere)
    assert done.returncode == 0, done.stderr
    regressed = {
        line.split("|")[1].strip() for line in done.stdout.splitlines() if "regressed |" in line
    }
    assert regressed == {"tinygpu/softmax"}
    assert "| Benchmark suite | Current: " in done.stdout
    assert not (tmp_path / "data").exists()


def page(url):
    return httpx.get(url, trust_env=False, timeout=60).raise_for_status().text


def test_on_a_terminal_it_serves_the_dashboard_until_interrupted(user_env, tmp_path):
    ours, theirs = pty.openpty()
    said = tmp_path / "said"
    with said.open("w") as errors:
        demo = subprocess.Popen([*LOCKSTEP, "demo"], env=user_env, stdout=theirs, stderr=errors)
    try:
        until(lambda: "Ctrl-C" in said.read_text() or demo.poll() is not None, "the demo", 400)
        overview, build = re.search(r"at (\S+), and that build at (\S+)", said.read_text()).groups()
        assert "tinygpu/softmax" in page(build)
        until(lambda: "layer_norm" in page(f"{overview}/benchmarks"), "the history", 400)
    finally:
        demo.send_signal(signal.SIGINT)
        status = demo.wait(120)
        os.close(ours), os.close(theirs)
    assert status == 0, said.read_text()
