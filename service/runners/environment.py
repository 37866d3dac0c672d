"""What a side runs on: the device, and the software that its own interpreter finds."""

import platform
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from service.analysis.environment import Environment
from service.errors import LockstepError
from service.protocol.job import Message
from service.protocol.measure import Side
from service.runners import inventory, nvml
from service.runners.processes import Access, Shell

MAX_OUTPUT_BYTES = 4 * 2**20


class Software(Message):
    interpreter: str
    toolkit: str  # the one that a package brings, if any does
    installed_toolkit: str  # the one that compiles extensions
    packages: dict[str, str]
    path: list[Path]  # where the interpreter imports from


def describe(side: Side, backend: str, gpu_uuid: str | None) -> Environment:
    """Runs the side's interpreter, so a runner calls this only from inside the sandbox."""
    return on_device(software(side.python, side.env, [side.root]), backend, gpu_uuid)


def on_device(found: Software, backend: str, gpu_uuid: str | None) -> Environment:
    device, driver = processor(), ""
    if backend != "cpu":
        card = nvml.find_card(gpu_uuid)
        device, driver = (card.model, card.driver) if card else ("", "")
    return Environment(backend, device, driver, found.toolkit, found.interpreter, found.packages)


def software(
    python: Path,
    env: Mapping[str, str],
    roots: Sequence[Path],
    shell: Shell | None = None,
    access: Access | None = None,
) -> Software:
    """Starting an interpreter runs its .pth files, which a job may have written: hence `shell`."""
    output = bytearray()

    def collect(data: bytes) -> None:
        output.extend(data[: MAX_OUTPUT_BYTES - len(output)])

    quiet = replace(shell, output=collect) if shell else Shell(collect)
    command: list[str | Path] = [python, "-B", "-P", inventory.__file__, *roots]
    finished = quiet.run(command, Path("/"), env, access or Access())
    try:
        return Software.model_validate_json(output.rstrip().rpartition(b"\n")[2])
    except ValidationError:
        problem = finished.tail.strip().rpartition("\n")[2]
        raise LockstepError(f"{python} could not list its packages: {problem}") from None


def host_software(env: Mapping[str, str]) -> Software:
    return software(Path(sys.executable), env, [])


@cache
def processor() -> str:
    details = Path("/proc/cpuinfo")
    model = details.exists() and re.search(r"model name\s*: (.+)", details.read_text())
    return model[1] if model else platform.machine()
