"""Prints, as a line of JSON, the software that the interpreter running it finds for a checkout.

A script that needs only the standard library, because a side's own interpreter runs it.
Arguments: the checkout, then any other folder whose code is the project's own.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

MANIFEST = re.compile(r"(Julia)?Manifest(-v[\d.]+)?\.toml")
TOOLKIT_PACKAGES = re.compile(r"CUDA_Runtime_jll|nvidia-cuda-(runtime|nvrtc)(-cu\d+)?")


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def read_toml(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if path.is_file():
            return tomllib.loads(path.read_text("utf-8-sig"))
    return {}


def name_and_version(record: Path) -> tuple[str, str] | None:
    """Reads two header lines. importlib.metadata would parse every README too."""
    found: dict[str, str] = {}
    for path in (record / "METADATA", record / "PKG-INFO", record):
        if path.is_file():
            with path.open(encoding="utf-8", errors="replace") as lines:
                for line in lines:
                    header, _, value = line.partition(":")
                    found.setdefault(header, value.strip())
                    if "Name" in found and "Version" in found:
                        return canonical(found["Name"]), found["Version"]
    return None


def built_from(record: Path) -> Path:
    with suppress(OSError, ValueError, KeyError):
        url = json.loads((record / "direct_url.json").read_bytes())["url"]
        return Path(unquote(url.removeprefix("file://")))
    return record


def distributions(roots: list[Path]) -> dict[str, str]:
    projects = [read_toml(root / "pyproject.toml").get("project", {}) for root in roots]
    own = {canonical(project.get("name", "")) for project in projects}
    found: dict[str, str] = {}
    for folder in map(Path, sys.path):
        for record in sorted(folder.glob("*.*-info")):
            if identity := name_and_version(record):
                found.setdefault(*identity)
                if any(map(built_from(record).is_relative_to, roots)):
                    own.add(identity[0])
    return {name: version for name, version in found.items() if name not in own}


def manifests(root: Path) -> list[Path]:
    """Julia's, the one nearest the root last."""
    paths = [sorted(root.glob(f"{depth}*Manifest*.toml")) for depth in ("*/*/", "*/", "")]
    return [path for level in paths for path in level if MANIFEST.fullmatch(path.name)]


def julia(root: Path) -> tuple[str, dict[str, str]]:
    """Julia's version, and its packages."""
    version, found = "", {}
    for manifest in map(read_toml, manifests(root)):
        version = manifest.get("julia_version", version)
        for name, entries in manifest.get("deps", manifest).items():
            entry = entries[0] if isinstance(entries, list) and entries else {}
            if "version" in entry and "path" not in entry:
                found[name] = entry["version"]
    return version, found


def installed_toolkit() -> str:
    home = os.environ.get("CUDA_PATH") or os.environ.get("CUDA_HOME")
    nvcc = Path(f"{home}/bin/nvcc" if home else shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc")
    with suppress(OSError, ValueError, KeyError):
        record = nvcc.resolve().parent.with_name("version.json")
        return str(json.loads(record.read_bytes())["cuda"]["version"])
    with suppress(OSError):
        said = subprocess.run([nvcc, "--version"], capture_output=True, text=True)
        if release := re.search(r", V([\d.]+)", said.stdout):
            return release[1]
    return ""


def main() -> None:
    roots = [Path(argument) for argument in sys.argv[1:]]
    julia_version, julia_packages = julia(roots[0]) if roots else ("", {})
    packages = dict(sorted((distributions(roots) | julia_packages).items()))
    bundled = [version for name, version in packages.items() if TOOLKIT_PACKAGES.fullmatch(name)]
    installed = installed_toolkit()
    interpreter = f"Python {sys.version.split()[0]}"
    found = {
        "interpreter": f"Julia {julia_version}, {interpreter}" if julia_version else interpreter,
        "toolkit": bundled[0] if bundled else installed,
        "installed_toolkit": installed,
        "packages": packages,
        "path": sys.path,
    }
    print("\n" + json.dumps(found))


if __name__ == "__main__":
    main()
