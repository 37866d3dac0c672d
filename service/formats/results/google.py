"""Google Benchmark's --benchmark_format=json. The value is the real time."""

import statistics
from collections import defaultdict
from typing import Any

from service.analysis import units
from service.analysis.results import Result, Run

FORMAT = "Google Benchmark"
AGGREGATES = ("mean", "median", "stddev", "cv", "BigO", "RMS")


def recognises(document: Any) -> bool:
    match document:
        case {"benchmarks": _, "context": _} | {"benchmarks": [{"real_time": _}, *_]}:
            return True
    return False


def read(document: Any) -> Run:
    names = {row["name"] for row in document["benchmarks"]}
    groups: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in document["benchmarks"]:
        name, aggregate = _split(row, names)
        if aggregate in ("", "mean", "median"):
            groups[name][aggregate].append(row)
    return Run([_result(name, rows) for name, rows in groups.items()])


def _split(row: Any, names: set[str]) -> tuple[str, str]:
    """A row's benchmark, and which aggregate of it the row is, if any."""
    stem, _, suffix = row["name"].rpartition("_")
    if "run_type" in row:
        if row["run_type"] == "aggregate":
            return row.get("run_name", stem), row.get("aggregate_name", suffix)
    # Before 2019 only the name tells, and a benchmark may itself be called BM_mean.
    elif suffix in AGGREGATES and (f"{stem}_stddev" in names or "real_time" not in row):
        return stem, suffix
    return row["name"], ""


def _result(name: str, rows: dict[str, list[Any]]) -> Result:
    repetitions = rows[""]
    for row in repetitions:
        if row.get("error_occurred"):
            return Result(name, outcome="broken", reason=row.get("error_message", ""))
        if row.get("skipped"):
            return Result(name, outcome="skipped", reason=row.get("skip_message", ""))
    used = repetitions or rows["median"] or rows["mean"]
    unit = used[0].get("time_unit", "ns")
    times = [row["real_time"] for row in used]
    processor_time = statistics.median(float(row.get("cpu_time", "nan")) for row in used)
    return Result(
        name,
        None if repetitions else times[0],
        unit,
        samples=times if repetitions else [],
        extras={"cpu_time": processor_time * (units.factor(unit, units.TIME) or 1)},
    )
