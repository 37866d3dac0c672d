"""Unified diffs, from git or from `diff -u`, with any amount of context."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from service.analysis.coverage.changes import Change, Edit
from service.errors import LockstepError
from service.formats import bounds

MAX_BYTES = 256 * 2**20
HUNK = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
HEADER = re.compile(
    rb"(diff --git|diff --cc|diff --combined|---|\+\+\+|(?:rename|copy) (?:from|to)"
    rb"|new file|deleted file) (.*)"
)
QUOTED = re.compile(rb'"(?:[^\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*"')  # C's escapes
ABSENT = "/dev/null"


class DiffError(LockstepError):
    pass


@dataclass
class _Section:
    """One file's part of the diff."""

    headers: dict[bytes, bytes] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)


def read(data: bytes, name: str) -> list[Change]:
    try:
        bounds.check_size(data, MAX_BYTES)
        data = data.removeprefix(codecs.BOM_UTF8)
        changes = [_change(section) for section in _sections(io.BytesIO(data))]
        if not changes and data.strip():
            raise LockstepError("it is not a unified diff in UTF-8, without colours")
        for paths in ([each.old for each in changes], [each.new for each in changes]):
            if len(set(filter(None, paths))) < len(list(filter(None, paths))):
                raise LockstepError("it changes a file twice: give one diff, from base to head")
    except LockstepError as error:
        raise DiffError(f"cannot read the diff {name}: {error}") from None
    return changes


def _sections(lines: Iterator[bytes]) -> list[_Section]:
    sections = [_Section()]
    for line in lines:
        section = sections[-1]
        if hunk := HUNK.match(line):
            if not {b"---", b"+++"} <= section.headers.keys():
                raise LockstepError("it has a hunk with no --- and +++ lines before it")
            _read_hunk(hunk, lines, section.edits)
        elif header := HEADER.match(line.rstrip(b"\r\n")):
            if header[1] in (b"diff --cc", b"diff --combined"):
                raise LockstepError("it is a merge's combined diff: diff against one parent")
            if header[1] == b"diff --git" or (header[1] == b"---" and b"---" in section.headers):
                sections.append(section := _Section())
            section.headers[header[1]] = header[2]
        elif line.startswith(b"@@ -"):
            raise LockstepError("it is cut short, or a hunk's @@ line is damaged")
    if b"---" in sections[-1].headers and not sections[-1].edits:
        raise LockstepError("it is cut short: its last file has no hunk")
    return [each for each in sections if each.edits or b"diff --git" in each.headers]


def _read_hunk(hunk: re.Match[bytes], lines: Iterator[bytes], edits: list[Edit]) -> None:
    old, old_count, new, new_count = map(int, hunk.groups(b"1"))
    old, new = old + (not old_count), new + (not new_count)  # an empty side names the line before
    old_end, new_end = old + old_count, new + new_count
    if min(old, new) < 1 or (edits and (old < edits[-1].old_end or new < edits[-1].new_end)):
        raise LockstepError(f"the hunk {hunk[0].decode()} is out of order")
    while old < old_end or new < new_end:
        line = next(lines, b"")
        sign = line[:1]
        if sign in (b"-", b"+") and not (edits and edits[-1].new_end == new):
            edits.append(Edit(old, new))
        if sign == b"-" and old < old_end:
            edits[-1].removed.append(line[1:].removesuffix(b"\n"))
            old += 1
        elif sign == b"+" and new < new_end:
            edits[-1].added += 1
            new += 1
        elif sign in (b" ", b"\n", b"\r") and old < old_end and new < new_end:
            old, new = old + 1, new + 1  # editors strip the space from a blank line of context
        elif sign != b"\\":
            raise LockstepError(f"the hunk {hunk[0].decode()} is cut short")


def _change(section: _Section) -> Change:
    headers = section.headers
    if b"rename from" in headers and b"rename to" in headers:
        return Change(_path(headers[b"rename from"]), _path(headers[b"rename to"]), section.edits)
    if b"copy to" in headers:
        return Change(None, _path(headers[b"copy to"]), section.edits)
    old, new = (_path(headers.get(side, b"")) for side in (b"---", b"+++"))
    if both := headers.get(b"diff --git"):  # one path twice, each with a prefix of the same length
        path = _without_prefix(_path(both[: len(both) // 2]), _path(both[len(both) // 2 + 1 :]))
        path = path or _without_prefix(old, new)
    else:
        path = _without_prefix(old, new)
    path = path or re.sub(r"^[ab]/", "", old if new == ABSENT else new)
    if not path:
        raise LockstepError("it is cut short in a `diff --git` line")
    return Change(
        None if old == ABSENT or b"new file" in headers else path,
        None if new == ABSENT or b"deleted file" in headers else path,
        section.edits,
    )


def _without_prefix(old: str, new: str) -> str:
    """The path that both names share, once a first folder such as a/ and b/ is taken off."""
    if old == new:
        return new
    return rest if (rest := new.partition("/")[2]) == old.partition("/")[2] else ""


def _path(name: bytes) -> str:
    name = name.partition(b"\t")[0].rstrip(b" ")  # `diff` adds a time
    if QUOTED.fullmatch(name):
        name = name[1:-1].decode("unicode_escape").encode("latin-1")
    return name.decode(errors="replace").removeprefix("./")
