"""BenchmarkTools.jl's `save`, alone or inside PkgBenchmark.jl's wrapper."""

import json
import re
from collections.abc import Iterator
from typing import Any

from service.analysis.environment import Environment
from service.analysis.results import Result, Run
from service.errors import LockstepError

FORMAT = "BenchmarkTools"
TYPES = ("BenchmarkGroup", "Trial", "TrialEstimate", "Parameters")


def recognises(document: Any) -> bool:
    match document:
        case {"benchmarkgroup": _} | [{"BenchmarkTools": _}, _]:
            return True
        case [str(kind), dict()]:
            return kind in TYPES
    return False


def read(document: Any) -> Run:
    device = interpreter = ""
    if isinstance(document, dict):
        processor = re.search(r"^\s*CPU: (?:\d+ \S )?(.*?):?\s*$", document.get("vinfo", ""), re.M)
        device = processor[1] if processor else ""
        document = json.loads(document["benchmarkgroup"])
    values = [document]
    if isinstance(document[0], dict):
        interpreter, values = f"Julia {document[0]['Julia']}", document[1]
    results = [result for value in values for result in _walk(value, [])]
    if not results:
        raise LockstepError(
            "it holds no measurements, as a file of tuning parameters does not: "
            "save what `run(suite)` returns"
        )
    return Run(results, Environment(device=device, interpreter=interpreter))


def _walk(value: Any, path: list[str]) -> Iterator[Result]:
    kind, fields = value
    if kind == "BenchmarkGroup":
        for key, child in sorted(fields["data"].items()):  # Julia's order is a hash table's
            yield from _walk(child, [*path, key])
    elif kind in ("Trial", "TrialEstimate"):
        yield Result(
            "/".join(path) or "benchmark",
            fields.get("time"),
            samples=fields.get("times", []),
            extras={"allocations": fields.get("allocs"), "bytes": fields.get("memory")},
        )
