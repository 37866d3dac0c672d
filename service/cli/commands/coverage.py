"""Show the coverage of the project and the patch, and the delta, from local reports."""

import argparse
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import orjson

from service.analysis.coverage.changes import Change, paths_before
from service.analysis.coverage.compare import Sides, ambiguity_notes, compare, source_endings
from service.analysis.coverage.exclusions import Sources
from service.analysis.coverage.lines import Reading
from service.analysis.coverage.paths import Located, align, locate
from service.analysis.coverage.policy import Policy
from service.analysis.coverage.summary import Summary
from service.cli.main import FAILED, FINE
from service.cli.options import add_format_option
from service.errors import LockstepError
from service.formats import bounds, coverage, diff
from service.git import sources
from service.git.diff import to_working_tree
from service.git.fork_point import fork_point
from service.git.repository import GitError, Repository
from service.reports import coverage as report
from service.words import plural, short

NO_DIFF = "There is no diff, so no patch coverage: pass --diff FILE."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", nargs="?", type=Path, metavar="BASE", help="the base's report")
    parser.add_argument(
        "head",
        type=Path,
        metavar="HEAD",
        help="the head's report: LCOV, Cobertura XML or coverage.py JSON",
    )
    change = parser.add_mutually_exclusive_group()
    change.add_argument(
        "--diff",
        metavar="FILE",
        help="the unified diff from base to head, or - for standard input; "
        "by default the working tree against its merge-base with the main branch",
    )
    change.add_argument(
        "--base", dest="ref", metavar="REF", help="take the merge-base with REF instead"
    )
    add_format_option(parser, "table", "markdown", "json")


def run(arguments: argparse.Namespace) -> int:
    summary = _summarise(arguments)
    match arguments.format:
        case "json":
            print(orjson.dumps(report.as_json(summary), option=orjson.OPT_INDENT_2).decode())
        case "markdown":
            print(report.markdown(summary, sys.maxsize))
        case _:
            print(report.as_text(summary))
    return FAILED if summary.failed else FINE


def _summarise(arguments: argparse.Namespace) -> Summary:
    base, head = _read(arguments.base) if arguments.base else None, _read(arguments.head)
    changes = _read_diff(arguments.diff) if arguments.diff else None
    try:
        repository = Repository.containing(Path.cwd())
    except GitError:
        if arguments.ref:
            raise
        return _without_repository(base, head, changes, [])

    tree = sources.in_working_tree(repository)
    after = locate(head, tree.paths, str(repository.path))
    if not after.files and not after.ambiguous:
        unrelated = f"No file of the report is in {repository.path}, so its own paths are used."
        return _without_repository(base, head, changes, [unrelated])
    if not after.files:
        raise LockstepError(f"{arguments.head}: {' '.join(ambiguity_notes(after.ambiguous))}")
    notes = []
    if changes is None:
        changes, note = _changes_since_base(repository, arguments.ref, after)
        notes.append(note)
    # A diff from a file need not have been applied here.
    paths = {*tree.paths, *(change.new for change in changes or () if change.new)}
    if len(paths) > len(tree.paths):
        after = locate(head, paths, str(repository.path))
    if after.outside:
        notes.append(f"Left out {plural(after.outside, 'file')} from outside the repository.")
    old_paths = paths_before(paths, changes or ())
    before = locate(base, old_paths, str(repository.path)) if base else None
    if before and not before.files:
        raise LockstepError(f"no file of {arguments.base} can be found in {repository.path}")
    return _compare(before, after, changes, tree, repository.path, notes)


def _without_repository(
    base: Reading | None, head: Reading, changes: list[Change] | None, notes: list[str]
) -> Summary:
    after = align(head, {change.new for change in changes or () if change.new}, whole=False)
    before = align(base, paths_before(after.files, changes or ()), whole=True) if base else None
    tree = Sources(after.files.keys(), partial(sources.read_files, Path.cwd()))
    return _compare(before, after, changes, tree, Path.cwd(), notes + [NO_DIFF] * (changes is None))


def _compare(
    base: Located | None,
    head: Located,
    changes: list[Change] | None,
    tree: Sources,
    root: Path,
    notes: list[str],
) -> Summary:
    sides = Sides(head.files, (base.files, head.files) if base else None)
    summary, _ = compare(sides, changes, tree, _policy(root / "lockstep.toml"))
    ambiguous = ambiguity_notes((base.ambiguous if base else {}) | head.ambiguous)
    empty = ["The diff changes no source file."] * (changes == [])
    return replace(summary, notes=notes + empty + ambiguous + summary.notes)


def _changes_since_base(
    repository: Repository, ref: str | None, head: Located
) -> tuple[list[Change] | None, str]:
    try:
        base = fork_point(repository, ref)
    except GitError:
        if ref:
            raise
        return None, NO_DIFF
    patch = to_working_tree(repository, base, source_endings(head.files))
    return diff.read(patch, "from git"), f"The patch is the working tree against {short(base)}."


def _read(path: Path) -> Reading:
    return coverage.read(bounds.read_file(path, coverage.MAX_BYTES), str(path))


def _read_diff(name: str) -> list[Change]:
    if name == "-":
        return diff.read(sys.stdin.buffer.read(diff.MAX_BYTES + 1), "on standard input")
    return diff.read(bounds.read_file(Path(name), diff.MAX_BYTES), name)


def _policy(path: Path) -> Policy:
    if not path.exists():
        return Policy()
    from service.pipeline import toml  # most runs never pay for it

    document = toml.parse(bounds.read_file(path, toml.MAX_BYTES), path.name)
    try:
        return Policy.from_table(document.get("coverage", {}))
    except LockstepError as error:
        raise LockstepError(f"{path.name}: {error}") from None
