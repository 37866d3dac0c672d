"""Bencher Metric Format. Latency keeps the benchmark's name; another measure is added to it."""

from typing import Any

from service.analysis.results import Result, Run

FORMAT = "Bencher"
# Bencher's built-in measures. Any other's unit is kept on its server, not in the file.
MEASURES = {
    "latency": ("ns", False),
    "throughput": ("ops/s", True),
    "build-time": ("s", False),
    "file-size": ("bytes", False),
}


def recognises(document: Any) -> bool:
    first = next(iter(document.values()), None) if isinstance(document, dict) else None
    return isinstance(first, dict) and any(
        isinstance(metric, dict) and "value" in metric for metric in first.values()
    )


def read(document: Any) -> Run:
    results = []
    for name, measures in document.items():
        for measure, metric in measures.items():
            slug = measure.strip().lower().replace(" ", "-")
            unit, higher_is_better = MEASURES.get(slug, ("", None))
            label = name if slug == "latency" else f"{name}/{measure}"
            results.append(Result(label, metric.get("value"), unit, higher_is_better))
    return Run(results)
