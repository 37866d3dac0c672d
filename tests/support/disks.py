"""A small disk of the test's own, which it can fill."""

import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.programs import missing


class Disk:
    def __init__(self, path):
        self.path = path

    @contextmanager
    def full(self):
        ballast = self.path / "ballast"
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**20))
        yield
        ballast.unlink()


@pytest.fixture
def small_disk():
    """Mounts one at a path."""
    mounted = []

    def mount(path, megabytes=32):
        path.mkdir()
        command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "tmpfs", path]
        if subprocess.run(command, capture_output=True).returncode:
            missing("the right to mount a tmpfs")
        mounted.append(path)
        return Disk(path)

    yield mount
    for path in mounted:
        subprocess.run(["umount", "--lazy", path], check=True)
