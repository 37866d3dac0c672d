"""Gives both sides the same package versions, unless the diff changes them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from service.runners.inventory import canonical, manifests

REQUIREMENT_FILES = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "*requirements*.txt",
    "*constraints*.txt",
    "requirements/*.txt",
)
# A name, and the extras and version clauses that follow it.
REQUIREMENT = re.compile(
    r"([A-Za-z0-9][\w.-]*)((?:\[[\w, -]*\])?(?:[ ,]*[<>=!~]=? *[\d][\w.*+!]*| *@ *\S+)*)"
)
PIN = re.compile(r"[a-z0-9][a-z0-9-]*==\d[\w.+!-]*")


def requirements(root: Path) -> set[tuple[str, str]]:
    """Everything in a fresh checkout's packaging files that could be a requirement."""
    paths = {path for pattern in REQUIREMENT_FILES for path in root.glob(pattern)}
    return {
        (canonical(name), clauses.replace(" ", ""))
        for path in paths
        if path.is_file() and path.resolve() == path
        for name, clauses in REQUIREMENT.findall(path.read_text(errors="replace"))
    }


def changed(one: Path, other: Path) -> set[str]:
    return {name for name, _ in requirements(one) ^ requirements(other)}


def share_manifests(built: Path, fresh: Path) -> None:
    """Julia resolves no version anew while a project has a manifest. Follows no link."""
    for manifest in manifests(built):
        target = fresh / manifest.relative_to(built)
        projects = [path.with_name("Project.toml") for path in (manifest, target)]
        plain = all(path.is_file() and path.resolve() == path for path in (manifest, *projects))
        if plain and not os.path.lexists(target) and len({p.read_bytes() for p in projects}) == 1:
            target.write_bytes(manifest.read_bytes().replace(bytes(built), bytes(fresh)))


def constraints(pins: Mapping[str, str]) -> str:
    lines = (f"{name}=={version}" for name, version in pins.items())
    return "".join(f"{line}\n" for line in lines if PIN.fullmatch(line))


def refused(output: str, pins: Mapping[str, str]) -> set[str]:
    """The pins that a failed set-up could not satisfy, going by what pip or uv said."""
    named = {canonical(name) for name in re.findall(r"\(constraint\) ([\w.-]+)==", output)}
    conflict = re.search(r"ResolutionImpossible|No solution found|No matching distribution", output)
    return (named & pins.keys()) or (set(pins) if conflict else set())
