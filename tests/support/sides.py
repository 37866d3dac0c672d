"""For tests of checkouts and set-up."""

import os
import subprocess
import zipfile

import pytest


@pytest.fixture
def cache_dir(tmp_path, monkeypatch):
    """Gives this process a cache and GPU locks of the test's own."""
    monkeypatch.setenv("LOCKSTEP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("LOCKSTEP_LOCK_DIR", str(tmp_path / "locks"))
    return tmp_path / "cache"


class Wheels:
    """A folder that pip takes for the only index."""

    def __init__(self, path):
        self.path = path
        self.env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(path)}
        path.mkdir()

    def release(self, name, version, requires=()):
        record = f"{name}-{version}.dist-info"
        headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        with zipfile.ZipFile(self.path / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"VERSION = {version!r}\n")
            headers += [f"Requires-Dist: {each}" for each in requires]
            wheel.writestr(f"{record}/METADATA", "\n".join(headers) + "\n")
            wheel.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{record}/RECORD", "")


@pytest.fixture
def local_wheels(tmp_path, monkeypatch):
    wheels = Wheels(tmp_path / "wheels")
    for name, value in wheels.env.items():
        monkeypatch.setenv(name, value)
    return wheels


def python_says(side, code):
    done = subprocess.run(
        [side.python, "-c", code], cwd=side.root, env=side.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def snapshot(folder):
    """Changes with any write, even one that leaves the same bytes."""
    return {path: (path.lstat().st_ctime_ns, path.lstat().st_size) for path in folder.rglob("*")}


class Sleepers:
    """Processes that a test can find from outside any sandbox, by their unique argument."""

    def __init__(self):
        self.argument = f"900.{int.from_bytes(os.urandom(6))}"
        self.command = f"sleep {self.argument}"

    def count(self):
        import psutil

        running = psutil.process_iter(["cmdline"])
        return sum(each.info["cmdline"] == ["sleep", self.argument] for each in running)


@pytest.fixture
def sleepers():
    return Sleepers()
