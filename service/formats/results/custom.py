"""github-action-benchmark's customSmallerIsBetter and customBiggerIsBetter.

The two are one layout: the direction is in the workflow, not in the file.
"""

from typing import Any

from service.analysis.results import Result, Run

FORMAT = "github-action-benchmark"


def recognises(document: Any) -> bool:
    match document:
        case [{"name": _, "value": _} | {"name": _, "unit": _}, *_]:
            return True
    return False


def read(document: Any) -> Run:
    return Run([Result(row["name"], row.get("value"), row.get("unit") or "") for row in document])
