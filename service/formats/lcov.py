"""LCOV tracefiles, Julia's among them. Their LF and LH totals can be wrong, and go unread."""

import re
from collections import defaultdict

from service.analysis.coverage.lines import Branches, Reading
from service.errors import LockstepError

START = re.compile(rb"\s*+(?:#.*+\s*+)*+(?:TN|SF):")
INDENT = re.compile(rb"\n[ \t]+")
# A record's first line, its last, and any line that has no place in the format.
LANDMARK = re.compile(rb"\n(?!DA:)(?:SF:(.*)|(end_of_record)[ \t]*$|(?![A-Z]+:|#)(.+))", re.M)
RECORD_LINE = re.compile(rb"\n[^#\n]")
HIT = re.compile(rb"\nDA: *+(\d{1,18}+) *+, *+0*+[1-9]")
# gcov's counters can overflow to below zero, which lcov itself takes as no hit.
MISSED = re.compile(rb"\nDA: *+(\d{1,18}+) *+, *+(?:0++|-\d++)(?![^\s,])")
BRANCH = re.compile(rb"\nBRDA: *+(\d{1,18}+) *+,(.*), *+(?:(0*+[1-9])|0|-)")


def read(data: bytes) -> Reading:
    text = INDENT.sub(b"\n", b"\n" + data.replace(b"\r", b"\n"))
    reading = Reading()
    for name, places in _records(text).items():
        body = b"".join(text[place] for place in places)
        hit, missed, branches = HIT.findall(body), MISSED.findall(body), BRANCH.findall(body)
        if len(hit) + len(missed) != body.count(b"\nDA:") or len(branches) != body.count(b"\nBRDA"):
            raise LockstepError(f"the record of {name!r} has the bad line {_malformed(body)!r}")
        reading.add(name, list(map(int, hit)), list(map(int, missed)), _by_line(branches))
    return reading


def _records(text: bytes) -> dict[str, list[slice]]:
    """Where each file's records lie. A file has one for every test that ran it."""
    records = defaultdict(list)
    name, start = None, 0
    for mark in LANDMARK.finditer(text):
        if mark[3] and (name is None or text[mark.end() :].strip()):
            raise LockstepError(f"LCOV has no such line as {_shown(mark[3])!r}")
        if name is None and text.find(b"DA:", start, mark.start()) >= 0:
            raise LockstepError("it has line records with no SF: line before them")
        if name is not None and not mark[2]:
            break
        if name is not None:
            records[name].append(slice(start, mark.start()))
        name, start = None if mark[2] else mark[1].decode(errors="replace"), mark.end()
    if name is not None:
        raise LockstepError(f"it is cut short: the record of {name!r} has no end_of_record")
    if RECORD_LINE.search(text, start):
        raise LockstepError("it is cut short: it ends with an unfinished record")
    return records


def _by_line(records: list[tuple[bytes, bytes, bytes]]) -> dict[int, Branches]:
    ways: dict[bytes, dict[bytes, bytes]] = defaultdict(dict)
    for line, way, taken in records:
        if taken or way not in ways[line]:
            ways[line][way] = taken
    branches = {}
    for line, counts in ways.items():
        missed = int("".join(["0" if counts[way] else "1" for way in sorted(counts)]), 2)
        branches[int(line)] = Branches(len(counts), len(counts) - missed.bit_count(), missed)
    return branches


def _malformed(body: bytes) -> str:
    return next(
        _shown(line[0])
        for line in re.finditer(rb"\n(?:DA:|BRDA).*", body)
        if not any(form.match(line[0]) for form in (HIT, MISSED, BRANCH))
    )


def _shown(line: bytes) -> str:
    return line.strip()[:80].decode(errors="replace")
