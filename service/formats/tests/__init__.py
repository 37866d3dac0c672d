"""Test reports, recognised by their content."""

from collections.abc import Iterable

from service.analysis.tests import Case, merge_attempt
from service.errors import LockstepError
from service.formats import bounds
from service.formats.tests import junit, parallel_runner

MAX_BYTES = 256 * 2**20


def recognises(data: bytes) -> bool:
    return junit.recognises(data) or parallel_runner.recognises(data)


def read(data: bytes, name: str) -> list[Case]:
    try:
        bounds.check_size(data, MAX_BYTES)
        if junit.recognises(data):
            return junit.read(data)
        if parallel_runner.recognises(data):
            return parallel_runner.read(data)
        what = "neither JUnit XML nor a ParallelTestRunner table" if data.strip() else "empty"
        raise LockstepError(f"it is {what}")
    except LockstepError as error:
        raise LockstepError(f"cannot read the test report {name}: {error}") from None


def read_all(files: Iterable[tuple[str, bytes]], log: bytes = b"") -> tuple[list[Case], list[str]]:
    """One job's tests, and why each of its files that cannot be read cannot."""
    reports, unreadable = [], []
    for name, data in files:
        try:
            reports.append(read(data, name))
        except LockstepError as error:
            unreadable.append(str(error))
    return combine([*reports, from_log(log) or []]), unreadable


def from_log(log: bytes) -> list[Case] | None:
    """The tests of a job whose log holds ParallelTestRunner's table."""
    try:
        return parallel_runner.read(log) if parallel_runner.recognises(log) else None
    except LockstepError:
        return None  # the job promised no report, so its exit status speaks alone


def combine(reports: Iterable[list[Case]]) -> list[Case]:
    """One job's several files. They have no order, so a failure in any of them stands."""
    found: dict[str, Case] = {}
    for case in (case for report in reports for case in report):
        if other := found.get(case.name):
            case = merge_attempt(*sorted((other, case), key=lambda each: each.outcome == "failed"))
        found[case.name] = case
    return list(found.values())
