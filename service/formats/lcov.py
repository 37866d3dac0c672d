"""LCOV tracefiles, Julia's among them. Their LF and LH totals can be wrong, and go unread."""

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress
from operator import not_

import orjson

from service.analysis.coverage.lines import Branches, Reading, check_file_count
from service.errors import LockstepError
from service.formats import bounds

START = re.compile(rb"\s*+(?:#.*+\s*+)*+(?:TN|SF):")
END = b"\nend_of_record"
INDENT = re.compile(rb"[ \t](?<=\n.)[ \t]*")
NAME = re.compile(rb"\nSF:(.*)")
RECORD_LINE = re.compile(rb"\n[^#\n]")
STRAY = re.compile(rb"\n(?![A-Z]++:|#)(.+)")
HIT = re.compile(rb"\nDA: *+(\d{1,18}+) *+, *+0*+[1-9]")
# gcov's counters can overflow to below zero, which lcov itself takes as no hit.
MISSED = re.compile(rb"\nDA: *+(\d{1,18}+) *+, *+(?:0++|-\d++)(?![^\s,])")
BRANCH = re.compile(rb"\nBRDA: *+((\d{1,18}+) *+,.*), *+(?:(0*+[1-9])|0|-)")


def read(data: bytes) -> Reading:
    text = b"\n" + data
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\n " in text or b"\n\t" in text:
        text = bounds.without(INDENT, text)
    records = defaultdict(list)  # a file has one for every test that ran it
    for name, place in _records(text):
        records[name].append(place)
        check_file_count(len(records))
    reading = Reading()
    for name, places in records.items():
        hit: list[int] = []
        missed: list[int] = []
        others = []
        for place in places:
            numbers, rest = _split_off_plain_lines(text[place])
            hit += compress(numbers[::2], numbers[1::2])
            missed += compress(numbers[::2], map(not_, numbers[1::2]))
            others.append(rest)
        rest = b"".join(others)
        found = HIT.findall(rest), MISSED.findall(rest), BRANCH.findall(rest)
        expected = rest.count(b"\nDA:") + rest.count(b"\nBRDA:")
        if sum(map(len, found)) != expected or STRAY.search(rest):
            _refuse_bad_line(name, rest)
        hit += map(int, found[0])
        missed += map(int, found[1])
        reading.add(name, hit, missed, _by_line(found[2]))
    return reading


def _records(text: bytes) -> Iterator[tuple[str, slice]]:
    start = 0
    while (end := text.find(END, start)) >= 0:
        if not (named := NAME.search(text, start, end)) or b"\nDA:" in text[start : named.start()]:
            raise LockstepError("it has a record that does not start with an SF: line")
        if text.find(b"\nSF:", named.end(), end) >= 0:
            break
        if stray := STRAY.search(text, start, named.start()):
            raise LockstepError(f"LCOV has no such line as {_shown(stray[1])!r}")
        yield named[1].decode(errors="replace"), slice(named.end(), end)
        start = end + len(END)
        if text[start : start + 1].strip():
            raise LockstepError("a line goes on after end_of_record: were two files run together?")
    if named := NAME.search(text, start):
        raise LockstepError(f"it is cut short: the record of {_shown(named[1])!r} has no end")
    if RECORD_LINE.search(text, start):
        raise LockstepError("it is cut short: it ends with an unfinished record")


def _split_off_plain_lines(record: bytes) -> tuple[list[int], bytes]:
    """Line, count, line, count and so on, and the rest of the record.

    Most writers put all DA:LINE,COUNT lines together, and as a JSON array those are read five times
    as fast as by a regular expression.
    """
    first = record.find(b"\nDA:")
    last = (record + b"\n").find(b"\n", record.rfind(b"\nDA:") + 1)
    block = record[first:last]
    shape = block.translate(None, b"0123456789")
    if first >= 0 and shape == b"\nDA:," * (len(shape) // 5):
        with contextlib.suppress(orjson.JSONDecodeError):
            numbers = orjson.loads(b"[%b]" % block[4:].replace(b"\nDA:", b","))
            return numbers, record[:first] + record[last:]
    return [], record


def _by_line(records: list[tuple[bytes, bytes, bytes]]) -> dict[int, Branches]:
    taken = {way for way, _, count in records if count}
    missed: dict[bytes, list[str]] = defaultdict(list)
    for way, line in {way: line for way, line, _ in records}.items():
        missed[line].append("0" if way in taken else "1")
    return {int(line): _branches("".join(ways)) for line, ways in missed.items()}


@functools.lru_cache(maxsize=1024)
def _branches(missed: str) -> Branches:
    return Branches(len(missed), missed.count("0"), int(missed, 2))


def _refuse_bad_line(name: str, record: bytes) -> None:
    for line in (found[0] for found in re.finditer(rb"\n.+", record)):
        counted = line.startswith((b"\nDA:", b"\nBRDA:"))
        if STRAY.match(line) or (counted and not any(f.match(line) for f in (HIT, MISSED, BRANCH))):
            raise LockstepError(f"the record of {name!r} has the bad line {_shown(line)!r}")


def _shown(line: bytes) -> str:
    return line.strip()[:200].decode(errors="replace")
