"""airspeed velocity's result files, formats 1 and 2."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from service.analysis.environment import Environment
from service.analysis.results import Result, Run

FORMAT = "asv"
# The units are in another file, but asv itself tells a benchmark's type by this prefix.
UNITS = {"time": "s", "timeraw": "s", "mem": "bytes", "peakmem": "bytes"}


def recognises(document: Any) -> bool:
    match document:
        case {"results": dict(), "commit_hash": _} | {"results": dict(), "result_columns": _}:
            return True
    return False


def read(document: Any) -> Run:
    results: list[Result] = []
    for name, entry in document["results"].items():
        if "result_columns" in document:
            fields = dict(zip(document["result_columns"], entry, strict=False))
        else:
            fields = entry if isinstance(entry, dict) else {"result": entry}
            fields = {"version": document.get("benchmark_version", {}).get(name), **fields}
        results += _results(name, fields)
    machine = document.get("params") or {}
    return Run(
        results,
        Environment(
            device=str(machine.get("gpu") or machine.get("cpu") or ""),
            interpreter=f"Python {document['python']}" if document.get("python") else "",
            packages={
                package: str(version)
                for package, version in (document.get("requirements") or {}).items()
                if version
            },
        ),
    )


def _results(name: str, fields: dict[str, Any]) -> Iterator[Result]:
    unit = _unit(name)
    values, samples = fields["result"], fields.get("samples") or []
    axes = fields.get("params") or []
    if not isinstance(values, list):  # one value, or one failure for every cell
        values, axes = [values], []
    cells = itertools.product(*axes)
    for position, (cell, value) in enumerate(zip(cells, values, strict=True)):
        label = f"{name}({', '.join(cell)})" if cell else name
        if value is None:
            yield Result(label, unit=unit, outcome="broken", reason="asv recorded it as failed")
        elif isinstance(value, float) and math.isnan(value):
            yield Result(label, unit=unit, outcome="skipped", reason="asv recorded it as skipped")
        else:
            taken = samples[position] if position < len(samples) else None
            yield Result(
                label,
                value,
                unit,
                higher_is_better=False if unit else None,
                samples=taken if isinstance(taken, list) else [],
                definition=str(fields.get("version") or ""),
            )


def _unit(name: str) -> str:
    """By the function's name or, failing that, by the nearest class or module that has a type."""
    for part in reversed(name.split(".")):
        prefix = part.partition("_")[0]
        if prefix == "track" or prefix in UNITS:
            return UNITS.get(prefix, "")
    return ""
