"""What kind of file a job or a user has handed over, by its content alone."""

import codecs
import re
from typing import Literal

from service.errors import LockstepError
from service.formats import coverage, tests

Kind = Literal["coverage", "tests", "results"]
JSON_START = re.compile(rb'\{|\[\s*(?:[\[\]{"]|$)')  # a log can start with "[ Info:"
PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")  # gzip, zip, xz, zstd


def kind_of(data: bytes, name: str) -> Kind:
    """Only the kind's reader can tell whether the file is whole."""
    if coverage.recognises(data):
        return "coverage"
    opening = data[: coverage.OPENING].removeprefix(codecs.BOM_UTF8).lstrip()
    if JSON_START.match(opening):
        return "results"
    if data.startswith(PACKED):
        raise LockstepError(f"{name} is compressed or an archive; send the files in it")
    if tests.recognises(data):
        return "tests"
    if not opening:
        raise LockstepError(f"{name} is empty")
    raise LockstepError(
        f"{name} is no file that Lockstep reads. It takes, in UTF-8, benchmark results as JSON; "
        "coverage as LCOV, Cobertura XML or coverage.py JSON; and tests as JUnit XML or "
        "ParallelTestRunner's table"
    )
