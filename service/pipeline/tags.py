"""Whether a runner has what a job's tags ask for."""

import re
from collections.abc import Iterable

AT_LEAST = re.compile(r"(.+)>=(\d{1,9}(?:\.\d{1,9})*)")


def normal(tag: str) -> str:
    return re.sub(r" ?(>?=) ?", r"\1", " ".join(tag.lower().split()))


def satisfies(offered: Iterable[str], wanted: Iterable[str]) -> bool:
    return not lacking(offered, wanted)


def lacking(offered: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """The job's tags that the runner does not meet."""
    has = set(map(normal, offered))
    return [tag for tag in map(normal, wanted) if not any(_meets(each, tag) for each in has)]


def _meets(offered: str, wanted: str) -> bool:
    key, _, value = offered.partition("=")
    if bound := AT_LEAST.fullmatch(wanted):
        return key == bound[1] and _version(value) >= _version(bound[2])
    if key == "gpu" and wanted.startswith("gpu="):
        # Whole words of the model: gpu=h100 is an "NVIDIA H100 PCIe", but gpu=a10 is no A100.
        return _words(wanted.removeprefix("gpu=")) in _words(value)
    return offered == wanted


def _words(model: str) -> str:
    return f" {' '.join(re.findall('[a-z0-9]+', model))} "


def _version(text: str) -> list[int]:
    """Padded, so that 8 equals 8.0."""
    return ([int(part) for part in re.findall(r"\d{1,9}", text)] + [0] * 4)[:4]
