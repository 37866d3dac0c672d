"""What keeps the memory that a file takes to read in proportion, whatever its format."""

import io
import re
from pathlib import Path
from xml.parsers import expat

from service.errors import LockstepError

# Parsed, three bytes of JSON can take a hundred, so a limit on size alone does not bound memory.
MAX_JSON_CONTAINERS = 2_000_000
MAX_JSON_VALUES = 20_000_000
MAX_XML_DEPTH = 100
MAX_XML_NAMES = 10_000  # the parser keeps every one
MAX_XML_TAG_BYTES = 16 * 2**20
CHUNK = 2**20


def read_file(path: Path, limit: int) -> bytes:
    if path.stat().st_size <= limit:
        with path.open("rb") as file:
            data = file.read() if path.is_file() else file.read(limit + 1)  # a pipe has no size
        if len(data) <= limit:
            return data
    size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
    raise LockstepError(f"{path} is over the limit of {size}")


def check_size(data: bytes, limit: int) -> None:
    if len(data) > limit:
        raise LockstepError(f"it is over the limit of {limit >> 20} MiB")


def check_json(data: bytes) -> None:
    """Brackets and commas inside strings count too."""
    if len(data) <= MAX_JSON_CONTAINERS:
        return
    if data.count(b"{") + data.count(b"[") > MAX_JSON_CONTAINERS:
        raise LockstepError(
            f"its JSON is over the limit of {MAX_JSON_CONTAINERS:,} objects and lists"
        )
    if data.count(b",") > MAX_JSON_VALUES:
        raise LockstepError(f"its JSON is over the limit of {MAX_JSON_VALUES:,} values")


def parse_xml(parser: expat.XMLParserType, data: bytes) -> None:
    for start in range(0, len(data), CHUNK):
        parser.Parse(data[start : start + CHUNK], False)
        if start - parser.CurrentByteIndex > MAX_XML_TAG_BYTES:
            raise LockstepError(f"one XML tag is over {MAX_XML_TAG_BYTES >> 20} MiB")
        if len(parser.intern) > MAX_XML_NAMES:
            raise LockstepError(f"its XML has over {MAX_XML_NAMES:,} kinds of tag and attribute")
    parser.Parse(b"", True)


def without(pattern: re.Pattern[bytes], data: bytes) -> bytes:
    """As `pattern.sub(b"", data)`, which takes 80 bytes of memory for each match."""
    kept, start = io.BytesIO(), 0
    for found in pattern.finditer(data):
        kept.write(data[start : found.start()])
        start = found.end()
    if not start:
        return data
    kept.write(memoryview(data)[start:])
    return kept.getvalue()
