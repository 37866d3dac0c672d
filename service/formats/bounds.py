"""Checks that come before a file is read or parsed, and cost almost nothing."""

from pathlib import Path

from service.errors import LockstepError

# Parsed, three bytes of JSON can take a hundred, so a limit on size alone does not bound memory.
MAX_JSON_CONTAINERS = 5_000_000
MAX_JSON_VALUES = 25_000_000


def read_file(path: Path, limit: int) -> bytes:
    if path.stat().st_size <= limit:
        with path.open("rb") as file:
            data = file.read() if path.is_file() else file.read(limit + 1)  # a pipe has no size
        if len(data) <= limit:
            return data
    size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
    raise LockstepError(f"{path} is over the limit of {size}")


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
