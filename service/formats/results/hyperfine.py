"""hyperfine's --export-json."""

from typing import Any

from service.analysis.results import Result, Run

FORMAT = "hyperfine"


def recognises(document: Any) -> bool:
    match document:
        case {"results": [] | [{"command": _}, *_]}:
            return True
    return False


def read(document: Any) -> Run:
    return Run([_result(row) for row in document["results"]])


def _result(row: Any) -> Result:
    # With --ignore-failure hyperfine times a crash, which is often the fastest run of all.
    for status in row.get("exit_codes") or []:
        if status != 0:
            ending = "was killed by a signal" if status is None else f"exited with status {status}"
            return Result(row["command"], outcome="broken", reason=f"the command {ending}")
    samples = row.get("times") or []
    value = row.get("median", None if samples else row.get("mean"))
    return Result(row["command"], value, "s", samples=samples)
