"""The files and lines that a policy leaves out, on both sides of a diff."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from service.analysis.coverage.changes import Change, by_old_path
from service.analysis.coverage.lines import Coverage, FileCoverage
from service.analysis.coverage.policy import Policy, matching
from service.analysis.coverage.source import marked_lines


@dataclass(frozen=True)
class Sources:
    """The head's files."""

    paths: Collection[str]
    read: Callable[[Iterable[str]], Iterable[tuple[str, bytes]]]  # skips those that it lacks


@dataclass(frozen=True)
class Excluded:
    paths: set[str]
    lines: dict[str, int]

    def apply(self, coverage: Coverage) -> dict[str, FileCoverage]:
        return {
            path: file.only(~self.lines[path]) if self.lines.get(path) else file
            for path, file in coverage.items()
            if path not in self.paths
        }


@dataclass(frozen=True)
class Exclusions:
    base: Excluded
    head: Excluded
    unused: list[str]  # the patterns and markers that match nothing


def find_exclusions(
    policy: Policy, sources: Sources, measured: Collection[str], changes: Sequence[Change]
) -> Exclusions:
    """`measured` has the paths, on either side, whose lines matter."""
    changed = by_old_path(changes)
    everything = {*sources.paths, *measured}
    markers = [marker.encode() for marker in policy.markers]
    unseen = set(markers)
    head, renamed = {}, {change.new: change for change in changed.values()}
    base = {
        path: marked_lines(change.undo(b""), markers)
        for path, change in changed.items()
        if change.new is None and path in measured
    }
    for path, source in sources.read(sorted(measured)):
        unseen -= {marker for marker in unseen if marker in source}
        head[path] = marked_lines(source, markers)
        if (change := renamed.get(path)) and change.old:
            base[change.old] = marked_lines(change.undo(source), markers)
    paths = policy.excluded_paths(everything)
    unused = [each for each in policy.exclude if not matching([each.lstrip("!")], everything)]
    unused += [marker for marker in policy.markers if marker.encode() in unseen]
    return Exclusions(Excluded(paths, head | base), Excluded(paths, head), unused)
