"""A Python environment for one side, in which the host's packages stay importable."""

import shutil
import sysconfig
import venv
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc")

LAYER = """\
import site
import sys
from importlib.machinery import PathFinder

HOST = {folders!r}
sys.path += [folder for folder in HOST if folder not in sys.path]
# An editable install's finder must win over a copy of the same project on the host.
sys.meta_path.sort(key=lambda finder: finder is PathFinder)
# CUDA's wheels are looked for in these. `site` itself passes an argument, and gets no more.
own = site.getsitepackages
site.getsitepackages = lambda *prefixes: own(*prefixes) + ([] if prefixes else HOST)
"""

LAUNCHER = """\
#!/bin/sh
'''exec' "$(dirname -- "$0")/python" "$0" "$@"
'''
import sys
from {module} import {head}
if __name__ == "__main__":
    sys.exit({function}())
"""


def create(folder: Path, host_path: Sequence[Path], search_path: str) -> None:
    """Takes milliseconds and downloads nothing. What set-up installs hides the host's version."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    standard = Path(sysconfig.get_path("stdlib"))
    folders = [
        str(path)
        for path in host_path
        if path.is_dir() and path not in (standard, standard / "lib-dynload")
    ]
    (packages / "_lockstep_host.py").write_text(LAYER.format(folders=folders))
    (packages / "~lockstep_host.pth").write_text("import _lockstep_host\n")  # read last
    _add_launchers(folder / "bin", folders)
    if ccache := shutil.which("ccache", path=search_path):
        for compiler in COMPILERS:
            if shutil.which(compiler, path=search_path):
                (folder / "bin" / compiler).symlink_to(ccache)


def _add_launchers(programs: Path, folders: list[str]) -> None:
    """pip installs no `pytest` where the host has one, and the host's would not see this side."""
    for distribution in distributions(path=folders):
        for script in distribution.entry_points.select(group="console_scripts"):
            launcher = programs / script.name
            if script.attr and not launcher.exists():
                head = script.attr.partition(".")[0]
                launcher.write_text(
                    LAUNCHER.format(module=script.module, head=head, function=script.attr)
                )
                launcher.chmod(0o755)
