"""Which of the host's files a sandboxed job may read. For it, no others exist."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import bench_suite
import service

SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /sys /opt/cuda /opt/nvidia /opt/rocm"
# Not all of /etc: it holds the host's own secrets, and a job has the runner's user id.
CONFIGURATION = """
    alternatives ld.so.* passwd group nsswitch.conf hosts host.conf resolv.conf gai.conf protocols
    services localtime timezone locale.alias os-release debian_version mime.types fonts python3*
    ssl/certs ssl/cert.pem ssl/openssl.cnf pki/ca-trust pki/tls/certs pki/tls/cert.pem
    ca-certificates crypto-policies OpenCL vulkan nvcc.profile julia
"""
# What a program in PREFIX/bin needs beside it.
INSTALLATION = (
    "bin lib lib64 libexec include share targets nvvm etc/julia ssl version.json *-linux-gnu"
)
# A package index on disk lists its files in simple/, and keeps them in one of these beside it.
INDEX_FILES = ("packages", "files")
MAX_LINKS = 40


def system() -> list[Path]:
    etc = [path for pattern in CONFIGURATION.split() for path in Path("/etc").glob(pattern)]
    return [*map(Path, SYSTEM.split()), *etc]


def python(import_path: Iterable[Path]) -> list[Path]:
    """This interpreter and Lockstep, but not the rest of a checkout that Lockstep runs from."""
    packages = [Path(package.__path__[0]) for package in (service, bench_suite)]
    checkout = packages[0].parent if packages[0].with_name("pyproject.toml").exists() else None
    folders = [path for path in import_path if path != checkout]
    return [Path(sys.prefix), Path(sys.base_prefix), Path(sys.executable), *packages, *folders]


def programs(search_path: str) -> Iterator[Path]:
    """What is on PATH, and the installations that links there lead to."""
    folders = {Path(entry) for entry in search_path.split(os.pathsep) if entry.startswith("/")}
    for folder in [each for each in folders if os.access(each, os.R_OK) and each.is_dir()]:
        for link in filter(Path.is_symlink, folder.iterdir()):
            target = Path(os.path.realpath(link))
            yield link
            if target.parent.name == "bin":
                folders.add(target.parent)
    for folder in folders:
        yield folder
        if (folder.parent / "conda-meta").is_dir():
            yield folder.parent
        elif folder.name == "bin" and folder.parent not in (Path.home(), Path.home() / ".local"):
            for pattern in INSTALLATION.split():
                yield from folder.parent.glob(pattern)


def named_in(settings: Iterable[str]) -> Iterator[Path]:
    """Such as a folder of wheels, a certificate bundle or the driver's libraries."""
    for word in re.split(r"""[\s:="']""", " ".join(settings).replace("file://", " ")):
        if re.match(r"/\w", word):
            yield (path := Path(word))
            if path.name == "simple":
                yield from map(path.with_name, INDEX_FILES)


def narrow(paths: Iterable[Path]) -> list[Path]:
    """Less those that would show far more than was meant: PYTHONPATH=~ must not show ~/.ssh."""
    wide = {Path.home().resolve(), *map(Path, ("/etc", "/tmp", "/var/lib", "/run", "/srv", "/opt"))}
    wide |= {parent for path in wide for parent in path.parents}
    kernel = (Path("/proc"), Path("/dev"))
    real = ((path, Path(os.path.realpath(path))) for path in paths)
    return [p for p, to in real if to not in wide and not any(map(to.is_relative_to, kernel))]


def resolved(paths: Iterable[Path]) -> tuple[list[Path], dict[Path, Path]]:
    """The fewest real paths that cover `paths`, and the links that lead to them from outside."""
    links: dict[Path, Path] = {}
    real = set()
    for path in filter(os.path.exists, set(paths)):
        for _ in range(MAX_LINKS):
            steps = [*reversed(path.parents), path]
            if not (link := next(filter(Path.is_symlink, steps), None)):
                break
            links[Path(os.path.normpath(link))] = link.readlink()
            path = link.parent / link.readlink() / path.relative_to(link)
        real.add(path.resolve())
    tops = sorted(path for path in real if real.isdisjoint(path.parents))
    return tops, {link: to for link, to in links.items() if real.isdisjoint(link.parents)}
