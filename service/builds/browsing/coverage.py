"""A build's coverage as a tree of files and as marked source, and the main branch's trend."""

import functools
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.analysis.coverage.lines import Branches, Coverage, Totals, percent, spelled
from service.analysis.coverage.summary import Summary
from service.builds import coverage
from service.builds.context import Context
from service.formats import diff
from service.git.diff import between
from service.git.sources import MAX_SOURCE_BYTES
from service.store.builds import Build
from service.store.coverage import BuildCoverage
from service.store.database import Database
from service.store.repositories import NotFound
from service.words import short

PAGE_LINES = 3000


class Point(NamedTuple):
    build_id: int
    commit: str
    when: float
    percent: int


@dataclass(frozen=True)
class Entry:
    path: str  # a folder's ends in a slash
    totals: Totals
    changed: int  # coverable lines
    changed_misses: int


class Line(NamedTuple):
    number: int
    text: str
    state: str  # covered, missed, partial, or empty where it is not coverable
    changed: bool
    branches: Branches | None


def trend(session: Session, repository_id: int, most: int) -> list[Point]:
    """Oldest first."""
    found = (
        select(Build.id, Build.head, Build.created_at, BuildCoverage.hits, BuildCoverage.lines)
        .join(BuildCoverage)
        .where(Build.repository_id == repository_id, Build.on_main, BuildCoverage.whole)
        .order_by(Build.id.desc())
    )
    rows = session.execute(found.limit(most)).all()[::-1]
    return [
        Point(id, head, when, percent(hits, lines) or 0) for id, head, when, hits, lines in rows
    ]


def of_build(context: Context, build: Build) -> tuple[Summary, Coverage]:
    if (summary := coverage.summarise(context, build)) is None:
        raise NotFound(f"no job of build {build.id} measures coverage")
    with context.database.read() as session:
        inputs = session.scalar(select(BuildCoverage.inputs).filter_by(build_id=build.id))
    return summary, _files(context.database, build.id, inputs) if inputs else {}


def entries(summary: Summary, files: Coverage, folder: str) -> list[Entry]:
    """Folders first."""
    inside: dict[str, list[str]] = defaultdict(list)
    for path in files:
        if path.startswith(folder):
            inside[path[: path.find("/", len(folder)) + 1] or path].append(path)
    patched = {each.path: each for each in summary.patched}
    found = []
    for name in sorted(inside, key=lambda name: (not name.endswith("/"), name.casefold())):
        touched = [patched[path] for path in inside[name] if path in patched]
        changed, hits = sum(each.lines for each in touched), sum(each.hits for each in touched)
        totals = Totals.of([files[path] for path in inside[name]])
        found.append(Entry(name, totals, changed, changed - hits))
    return found


def source(context: Context, build: Build, files: Coverage, path: str) -> list[Line]:
    """`path` must be one of `files`: the pages show no other file of a repository."""
    mirror = context.mirror_with(context.repo(build.repository_id), build.head, build.base)
    data = mirror.read(build.head, path)
    if data is None or len(data) > MAX_SOURCE_BYTES:
        raise NotFound(f"{path!r} is not in commit {short(build.head)}, or is too large to show")
    texts = data.decode("utf-8-sig", errors="replace").removesuffix("\n").split("\n")
    added = 0
    if build.base:  # other files of its kind too, or a rename would read as a new file
        ending = path[max(path.rfind("."), path.rfind("/") + 1) :]
        changes = diff.read(between(mirror, build.base, build.head, [ending]), path)
        added = next((each.added(len(texts)) for each in changes if each.new == path), 0)
    file = files[path]
    coverable, hit, changed = (
        spelled(each).ljust(len(texts) + 1, "0") for each in (file.lines, file.hits, added)
    )

    def line(number: int, text: str) -> Line:
        branches = file.branches.get(number)
        ran = "partial" if branches and branches.taken < branches.total else "covered"
        state = ran if hit[number] == "1" else "missed" if coverable[number] == "1" else ""
        return Line(number, text.rstrip("\r"), state, changed[number] == "1", branches)

    return [line(number, text) for number, text in enumerate(texts, 1)]


@functools.lru_cache(maxsize=4)
def _files(database: Database, build_id: int, inputs: str) -> Coverage:
    """`inputs` only keys the cache."""
    with database.read() as session:
        return session.scalars(select(BuildCoverage.files).filter_by(build_id=build_id)).one()
