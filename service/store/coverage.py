"""Coverage by job and by build. Each is one compressed value, of under a byte a line."""

import zlib
from typing import Any

import orjson
from sqlalchemy import Dialect, LargeBinary
from sqlalchemy.orm import Mapped, mapped_column
from sqlalchemy.types import TypeDecorator

from service.analysis.coverage.lines import Branches, Coverage, FileCoverage
from service.analysis.coverage.summary import Summary
from service.store.columns import Big, Packed, Table, owner


class PackedCoverage(TypeDecorator[Coverage]):
    """Sets of lines go in hexadecimal, since JSON's numbers are too short for them."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Coverage | None, dialect: Dialect) -> bytes | None:
        if value is None:
            return None
        return zlib.compress(orjson.dumps({path: _pack(file) for path, file in value.items()}))

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Coverage | None:
        if value is None:
            return None
        return {path: _unpack(*file) for path, file in orjson.loads(zlib.decompress(value)).items()}


class JobCoverage(Table):
    """A job's reports, merged and mapped onto its commit's files, with nothing excluded."""

    __tablename__ = "job_coverage"

    job_id: Mapped[int] = owner("jobs", primary_key=True)
    errors: Mapped[list[str]] = mapped_column(Packed(list[str]))  # with any, `files` is empty
    notes: Mapped[list[str]] = mapped_column(Packed(list[str]))
    files: Mapped[Coverage] = mapped_column(PackedCoverage, deferred=True)


class BuildCoverage(Table):
    """What a build's jobs add up to, less what is excluded."""

    __tablename__ = "build_coverage"

    build_id: Mapped[int] = owner("builds", primary_key=True)
    inputs: Mapped[str]  # a digest of what it was worked out from
    whole: Mapped[bool]  # every job that is due counts in it, so it may join a trend
    lines: Mapped[Big]
    hits: Mapped[Big]
    summary: Mapped[Summary] = mapped_column(Packed(Summary))
    files: Mapped[Coverage] = mapped_column(PackedCoverage, deferred=True)


def _pack(file: FileCoverage) -> list[Any]:
    branches = [[each.total, each.taken, _pack_missed(each)] for each in file.branches.values()]
    return [f"{file.lines:x}", f"{file.misses:x}", list(file.branches), branches]


def _unpack(lines: str, misses: str, numbers: list[int], branches: list[Any]) -> FileCoverage:
    return FileCoverage(
        int(lines, 16),
        int(lines, 16) & ~int(misses, 16),
        {
            number: Branches(total, taken, _unpack_missed(missed))
            for number, (total, taken, missed) in zip(numbers, branches, strict=True)
        },
    )


def _pack_missed(branches: Branches) -> str | list[str] | None:
    if isinstance(branches.missed, int):
        return f"{branches.missed:x}"
    return None if branches.missed is None else sorted(branches.missed)


def _unpack_missed(missed: str | list[str] | None) -> int | frozenset[str] | None:
    if isinstance(missed, str):
        return int(missed, 16)
    return None if missed is None else frozenset(missed)
