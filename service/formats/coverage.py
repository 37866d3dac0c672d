"""A coverage report of any supported format, recognised by its content."""

import codecs
from collections.abc import Callable

from service.analysis.coverage.lines import Reading
from service.errors import LockstepError
from service.formats import bounds, cobertura, coveragepy, lcov

MAX_BYTES = 512 * 2**20
OPENING = 64 * 2**10


def recognises(data: bytes) -> bool:
    return _reader(data) is not None


def read(data: bytes, name: str) -> Reading:
    try:
        bounds.check_size(data, MAX_BYTES)
        if not data or data.isspace():
            raise LockstepError("it is empty")
        if not (reader := _reader(data)):
            raise LockstepError("it is not LCOV, Cobertura XML or coverage.py JSON, in UTF-8")
        reading = reader(data.removeprefix(codecs.BOM_UTF8))
        if not any(file.lines for file in reading.files.values()):
            raise LockstepError("it records no line, so nothing was measured")
    except LockstepError as error:
        raise LockstepError(f"cannot read the coverage report {name}: {error}") from None
    return reading


def _reader(data: bytes) -> Callable[[bytes], Reading] | None:
    opening = data[:OPENING].removeprefix(codecs.BOM_UTF8)
    readers = {
        lcov.START: lcov.read,
        cobertura.START: cobertura.read,
        coveragepy.START: coveragepy.read,
    }
    return next((reader for start, reader in readers.items() if start.match(opening)), None)
