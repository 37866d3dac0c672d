"""From both sides' coverage and the diff to a Summary."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from service.analysis.coverage import source
from service.analysis.coverage.changes import Change, follow
from service.analysis.coverage.exclusions import Excluded, Sources, find_exclusions
from service.analysis.coverage.lines import (
    MAX_LINE,
    Coverage,
    FileCoverage,
    Totals,
    percent,
    spans,
    spelled,
)
from service.analysis.coverage.paths import Targets
from service.analysis.coverage.policy import Policy
from service.analysis.coverage.summary import (
    Cause,
    PatchedFile,
    Shift,
    Summary,
    Target,
    Unmeasured,
)

NOTHING = FileCoverage()
MOST_NAMED = 5


@dataclass(frozen=True)
class Sides:
    head: Coverage  # all that the head's jobs reported
    pair: tuple[Coverage, Coverage] | None = None  # base and head, from jobs that both have
    partial: bool = False  # a job that is due on the head has not reported
    carried: Collection[str] = ()  # files of `head` that only an earlier commit's run measured


def compare(
    sides: Sides, changes: Sequence[Change] | None, sources: Sources, policy: Policy
) -> tuple[Summary, Coverage]:
    """The summary, and the head's coverage less what is excluded."""
    if not sides.head:
        summary = Summary(partial=True)
        return replace(summary, targets=list(_targets(summary, None, policy))), {}
    known = changes or ()
    measured = {*sides.head, *(sides.pair[0] if sides.pair else ())}
    edited = {c.new for c in known if c.new and (c.old in measured or source.is_library(c.new))}
    exclusions = find_exclusions(policy, sources, measured | edited, known)
    head = exclusions.head.apply(sides.head)
    summary = Summary(
        head=Totals.of(head.values()),
        notes=[f"The exclusion {each!r} matches nothing." for each in exclusions.unused],
        partial=sides.partial,
    )
    if changes is not None:
        patch = dict(_patch(head, changes))
        summary = replace(
            summary,
            patch=Totals.of(patch.values()),
            patched=[
                PatchedFile(path, f.lines.bit_count(), f.hits.bit_count(), spans(f.misses))
                for path, f in sorted(patch.items())
            ],
            unmeasured=list(_unmeasured(sides, changes, sources, exclusions.head)),
        )
    whole = summary.head
    if sides.pair:
        before, after = exclusions.base.apply(sides.pair[0]), exclusions.head.apply(sides.pair[1])
        summary = replace(summary, base=Totals.of(before.values()), head=Totals.of(after.values()))
        if changes is not None:
            shifts = list(_shifts(follow(before, changes), after, changes, exclusions.head))
            summary = replace(summary, causes=_causes(before, after, changes), shifts=shifts)
    return replace(summary, targets=list(_targets(summary, whole, policy))), head


def source_endings(paths: Iterable[str]) -> set[str]:
    """How the names of all files that matter to coverage end."""
    names = (path.rpartition("/")[2].rpartition(".") for path in paths)
    return source.LANGUAGES | {dot + ending for _, dot, ending in names}


def ambiguity_notes(ambiguous: Targets) -> list[str]:
    notes = [
        f"{name} is ambiguous, and counts for no file. It may be "
        + " or ".join(paths[:MOST_NAMED])
        + (", or a file outside the repository." if len(paths) == 1 else ".")
        for name, paths in sorted(ambiguous.items())[:MOST_NAMED]
    ]
    more = len(ambiguous) - MOST_NAMED
    return notes + [f"Ambiguous paths beyond those: {more:,}."] * (more > 0)


def _patch(head: Coverage, changes: Sequence[Change]) -> Iterator[tuple[str, FileCoverage]]:
    for change in changes:
        if change.new and change.new in head:
            file = head[change.new]
            if (changed := file.only(change.added(file.lines.bit_length()))).lines:
                yield change.new, changed


def _unmeasured(
    sides: Sides, changes: Sequence[Change], sources: Sources, excluded: Excluded
) -> Iterator[Unmeasured]:
    head = {path: file for path, file in sides.head.items() if path not in sides.carried}
    edited = {
        change.new: change
        for change in changes
        if change.new
        and change.new not in excluded.paths
        and (change.new in head or source.is_library(change.new))
    }
    texts = dict(sources.read(sorted(edited)))
    languages = set(map(source.suffix, sides.head))
    for path, change in sorted(edited.items()):
        text = texts.get(path)
        changed = change.added(MAX_LINE) & ~excluded.lines.get(path, 0)
        if text is not None:
            changed &= source.code_lines(text)
        if not changed:
            continue
        omitted = list(_omitted_functions(path, text or b"", head.get(path, NOTHING), changed))
        if path in head:
            yield from omitted
            continue
        if source.suffix(path) not in languages:
            lines = 0  # no test of this project could cover it
        elif source.suffix(path) == ".py" or text is None:
            lines = changed.bit_count()
        else:
            lines = sum(each.lines for each in omitted)  # declarations are never measured
        yield Unmeasured(path, None, spelled(changed).index("1"), lines)


def _omitted_functions(
    path: str, text: bytes, file: FileCoverage, changed: int
) -> Iterator[Unmeasured]:
    measured, edited = spelled(file.lines), spelled(changed)
    for name, first, last in source.functions(path, text):
        if (count := edited.count("1", first, last + 1)) and "1" not in measured[first : last + 1]:
            yield Unmeasured(path, name, edited.index("1", first), count)


def _causes(base: Coverage, head: Coverage, changes: Sequence[Change]) -> list[Cause]:
    """Every measured line of each side falls under exactly one cause."""
    created = {change.new for change in changes if change.old is None}
    deleted = {change.old for change in changes if change.new is None}
    added = Totals.of([file for path, file in head.items() if path in created])
    removed = Totals.of([file for path, file in base.items() if path in deleted])
    written = Totals.of([file for path, file in _patch(head, changes) if path not in created])
    kept = Totals.of(follow(base, changes).values())
    before, after = Totals.of(base.values()), Totals.of(head.values())
    return [
        _cause("changed lines", [written, kept, removed], [before]),
        _cause("added or removed files", [added], [removed]),
        _cause("unchanged lines", [after], [added, written, kept]),
    ]


def _cause(name: str, plus: list[Totals], minus: list[Totals]) -> Cause:
    return Cause(
        name,
        sum(each.lines for each in plus) - sum(each.lines for each in minus),
        sum(each.hits for each in plus) - sum(each.hits for each in minus),
    )


def _shifts(
    followed: Coverage, head: Coverage, changes: Sequence[Change], excluded: Excluded
) -> Iterator[Shift]:
    by_new_path = {change.new: change for change in changes}
    for path in sorted((followed.keys() | head.keys()) - excluded.paths):
        before, after = followed.get(path, NOTHING), head.get(path, NOTHING)
        if change := by_new_path.get(path):
            if change.old is None:
                continue
            after = after.only(~change.added(after.lines.bit_length()))
        gained, lost = after.hits & ~before.hits, before.hits & after.misses
        vanished = before.lines & ~after.lines & ~excluded.lines.get(path, 0)
        appeared = after.misses & ~before.lines
        if gained | lost | vanished | appeared:
            yield Shift(path, *map(spans, (gained, lost, vanished, appeared)))


def _targets(summary: Summary, whole: Totals | None, policy: Policy) -> Iterator[Target]:
    def verdict(required: int, actual: int | None) -> bool | None:
        if summary.head is None:
            return None
        if actual is None or actual >= required:
            return True
        return None if summary.partial else False  # the missing job may cover the rest

    if (required := policy.patch_target) is not None:
        if patch := summary.patch:
            unmeasured = sum(each.lines for each in summary.unmeasured)
            actual = percent(patch.hits, patch.lines + unmeasured)
            yield Target("patch", required, actual, verdict(required, actual))
        else:
            yield Target("patch", required, None, None)
    if policy.project_target == "base":
        before, after = (side.percent if side else None for side in (summary.base, summary.head))
        yield Target(
            "project", before, after, None if summary.delta is None else summary.delta >= 0
        )
    elif policy.project_target is not None:
        actual = whole.percent if whole else None
        yield Target(
            "project", policy.project_target, actual, verdict(policy.project_target, actual)
        )
