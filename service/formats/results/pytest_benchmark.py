"""pytest-benchmark's --benchmark-json and --benchmark-save."""

from typing import Any

from service.analysis.environment import Environment
from service.analysis.results import Result, Run

FORMAT = "pytest-benchmark"


def recognises(document: Any) -> bool:
    match document:
        case {"benchmarks": _, "machine_info": _} | {"benchmarks": [{"stats": _}, *_]}:
            return True
    return False


def read(document: Any) -> Run:
    machine = document.get("machine_info") or {}
    processor = machine.get("cpu") or {}
    python = machine.get("python_version")
    return Run(
        [
            Result(
                row.get("fullname") or row["name"],
                row["stats"]["median"],
                "s",
                samples=_samples(row["stats"]),
            )
            for row in document["benchmarks"]
        ],
        Environment(
            device=str(processor.get("brand_raw") or processor.get("brand") or ""),
            interpreter=f"Python {python}" if python else "",
        ),
    )


def _samples(stats: Any) -> list[float]:
    """A list that was shortened to save space is no longer a fair sample of the rounds."""
    data: list[float] = stats.get("data") or []
    return data if len(data) == stats.get("rounds") else []
