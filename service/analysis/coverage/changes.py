"""What a diff did to each file, and where that leaves the lines that it did not touch."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from service.analysis.coverage.lines import Branches, Coverage, FileCoverage, line_set, spelled


@dataclass
class Edit:
    """Lines replaced by others, with no context. Both starts count from 1."""

    old_start: int
    new_start: int
    removed: list[bytes] = field(default_factory=list)
    added: int = 0

    @property
    def old_end(self) -> int:
        return self.old_start + len(self.removed)

    @property
    def new_end(self) -> int:
        return self.new_start + self.added


@dataclass
class Change:
    old: str | None  # None: the file is new
    new: str | None  # None: it was deleted
    edits: list[Edit] = field(default_factory=list)

    def added(self, last: int) -> int:
        """The new and rewritten lines, up to line `last`."""
        return line_set(
            [n for edit in self.edits for n in range(edit.new_start, min(edit.new_end, last + 1))]
        )

    def follow(self, file: FileCoverage) -> FileCoverage:
        """The old file's untouched lines, under their new numbers."""
        starts = [edit.old_start for edit in self.edits]
        branches: dict[int, Branches] = {}
        for line, each in file.branches.items():
            if not (index := bisect_right(starts, line)):
                branches[line] = each
            elif line >= (edit := self.edits[index - 1]).old_end:
                branches[line - edit.old_end + edit.new_end] = each
        return FileCoverage(self._renumber(file.lines), self._renumber(file.hits), branches)

    def undo(self, source: bytes) -> bytes:
        """The old file's text, from the new one's."""
        lines, old, position = source.split(b"\n"), [], 0
        for edit in self.edits:
            old += lines[position : edit.new_start - 1] + edit.removed
            position = edit.new_end - 1
        return b"\n".join(old + lines[position:])

    def _renumber(self, lines: int) -> int:
        old, pieces, position = spelled(lines), [], 0
        for edit in self.edits:
            pieces += [old[position : edit.old_start], "0" * edit.added]
            position = edit.old_end
        return int("".join([*pieces, old[position:]])[::-1], 2)


def by_old_path(changes: Iterable[Change]) -> dict[str, Change]:
    return {change.old: change for change in changes if change.old}


def follow(coverage: Coverage, changes: Sequence[Change]) -> dict[str, FileCoverage]:
    """What `coverage` still says once the changes are made."""
    changed = by_old_path(changes)
    followed = {path: file for path, file in coverage.items() if path not in changed}
    for path, change in changed.items():
        if change.new and path in coverage:
            followed[change.new] = change.follow(coverage[path])
    return followed


def untouched(coverage: Coverage, changes: Sequence[Change]) -> dict[str, FileCoverage]:
    """`coverage` less the lines that are rewritten or removed, under the old numbers."""
    kept = dict(coverage)
    for change in changes:
        if change.old and change.new and change.old in kept:
            last = kept[change.old].lines.bit_length()
            gone = [n for e in change.edits for n in range(e.old_start, min(e.old_end, last))]
            kept[change.old] = kept[change.old].only(~line_set(gone))
    return kept


def paths_before(paths: Iterable[str], changes: Sequence[Change]) -> set[str]:
    made = {change.new for change in changes if change.new}
    return (set(paths) - made) | by_old_path(changes).keys()
