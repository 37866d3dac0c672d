"""From the names in a report to the repository's files.

One name proves little: Julia's own `array.jl` is not `src/array.jl`, and a dependency has a
`src/utils.c` too. So the names vote on where the repository stood, and one rewrite maps them all.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from service.analysis.coverage.lines import FileCoverage, Reading, merge

ROOTED = re.compile(r"/|[A-Za-z]:/|\.\./")
INSTALLED = re.compile(
    r"(?:^|.*/)(?:(?:site-packages|dist-packages|build/lib(?:\.[^/]*)?)/(?P<module>.+)"
    r"|packages/(?P<package>\w+)/\w{4,5}/(?P<file>(?:src|ext|lib)/.+\.jl)$"
    r"|share/julia/|node_modules/)"
)
JULIA_BASE = re.compile(r"(?!(?:.*/)?(?:src|ext|test)/).*\.jl$")
MAX_REWRITES = 32
MAX_CANDIDATES = 16
MAX_DEPTH = 64
CONVINCING = 3  # files that must fit before a second root is believed

Targets = dict[str, list[str]]  # a name, and the files that it may mean


@dataclass(frozen=True)
class Located:
    files: dict[str, FileCoverage]
    ambiguous: Targets
    outside: int = 0


class Rewrite(NamedTuple):
    strip: str  # folders, each with its closing slash
    add: str

    def apply(self, name: str) -> str | None:
        return self.add + name[len(self.strip) :] if name.startswith(self.strip) else None


def locate(reading: Reading, paths: Collection[str], checkout: str | None = None) -> Located:
    """Drops the files that are not among `paths`. `checkout` is where the tests may have run."""
    spellings = {name: _spellings(name, reading.roots) for name in reading.files}
    tree = _Tree(paths, spellings)
    spellings = {name: [*map(tree.recase, each)] for name, each in spellings.items()}
    names = {spelling for each in spellings.values() for spelling in each}
    installed = {n: match for n in names - tree.paths if (match := INSTALLED.match(n))}
    rooted = {name for name in names - installed.keys() if ROOTED.match(name)}
    relative = names - rooted - installed.keys()

    per_name = max(len(reading.roots), 1)
    targets, doubts = _locate_rooted(tree, rooted, per_name, checkout)
    # Julia gives a package's files in full, and those of its Base library relative.
    native_julia = any(name.endswith(".jl") for name in targets)
    relative = {
        n for n in relative if not JULIA_BASE.match(n) or (n in tree.paths and not native_julia)
    }
    targets |= _locate_relative(tree, relative, per_name)
    for name, match in installed.items():
        if match["module"]:
            targets[name] = tree.module(match["module"])
        elif match["package"] and not native_julia:
            targets[name] = tree.package_file(match["package"], match["file"])

    files, ambiguous = [], {}
    for name, each in spellings.items():
        found = sorted({path for spelling in each for path in targets.get(spelling, ())})
        if len(found) == 1:
            files.append((found[0], reading.files[name]))
        elif found := found or [doubts[spelling] for spelling in each if spelling in doubts]:
            ambiguous[name] = found
    return Located(merge(files), ambiguous, len(spellings) - len(files) - len(ambiguous))


def align(reading: Reading, known: Collection[str], whole: bool) -> Located:
    """With no repository to ask, keep every file, and name it as `known` does.

    `known` is another report's files if it is `whole`, and otherwise the few that a diff names.
    """
    roots = reading.roots if len(reading.roots) == 1 else []
    spellings = {name: _spellings(name, roots) for name in reading.files}
    tree = _Tree(known, spellings)
    names = {name: _as_imported(tree.recase(each[0])) for name, each in spellings.items()}
    ranked = [
        (rewrite, fits)
        for rewrite, fits in tree.rewrites(names.values())
        if (whole and 2 * len(fits) > min(len(names), len(known)))
        or not rewrite.strip
        or (not rewrite.add and ROOTED.match(rewrite.strip))
    ]
    ranked.sort(key=lambda each: bool(each[0].add) and not whole)
    tied = _tied(ranked)
    targets = _targets(tied)
    rewrite = tied[0][0] if len(tied) == 1 else Rewrite("", "")
    files, ambiguous = [], {}
    for name, spelling in names.items():
        if len(targets.get(spelling, ())) > 1:
            ambiguous[name] = targets[spelling]  # it stays in the totals, under its own name
        path = rewrite.apply(spelling) if rewrite.strip or not ROOTED.match(spelling) else None
        if not path or (not rewrite.strip and path not in tree.paths and name in tree.paths):
            path = name if name in tree.paths else spelling
        files.append((path, reading.files[name]))
    return Located(merge(files), ambiguous)


Ranked = list[tuple[Rewrite, dict[str, str]]]  # best first, each with the names that it maps


class _Tree:
    def __init__(self, paths: Collection[str], spellings: Targets) -> None:
        self.paths = set(paths)
        self.spellings = spellings

    @cached_property
    def ending(self) -> Targets:
        """The paths that end in each suffix, for the file names that the report has."""
        wanted = {n.rpartition("/")[2].lower() for each in self.spellings.values() for n in each}
        ending = defaultdict(list)
        for path in sorted(p for p in self.paths if p.rpartition("/")[2].lower() in wanted):
            for suffix in _suffixes(path):
                ending[suffix].append(path)
        return ending

    @cached_property
    def cased(self) -> dict[str, str]:
        return {suffix.lower(): suffix for suffix in self.ending}

    def recase(self, name: str) -> str:
        """Windows does not mind case, and its tools do not keep it."""
        if name[1:3] == ":/":
            for suffix in _suffixes(name):
                if cased := suffix if suffix in self.ending else self.cased.get(suffix.lower()):
                    return name.removesuffix(suffix).lower() + cased
        return name

    def rewrites(self, names: Collection[str]) -> Ranked:
        votes = Counter(rewrite for name in sorted(names) for rewrite in self._proposed(name))
        ranked = [(each, self.fits(each, names)) for each, _ in votes.most_common(MAX_REWRITES)]
        return sorted(ranked, key=lambda r: (-len(r[1]), bool(r[0].add), len(r[0].strip)))

    def fits(self, rewrite: Rewrite, names: Iterable[str]) -> dict[str, str]:
        return {n: path for n in names if (path := rewrite.apply(n)) and path in self.paths}

    def module(self, name: str) -> list[str]:
        """The source of an installed Python module, which starts where no package does."""
        found = [
            path
            for path in self.ending.get(name, ())
            if path == name or path.removesuffix(name) + "__init__.py" not in self.paths
        ]
        return [path for path in found if path in (name, f"src/{name}")] or found

    def package_file(self, package: str, name: str) -> list[str]:
        return [
            path
            for path in self.ending.get(name, ())
            if f"{path.removesuffix(name)}src/{package}.jl" in self.paths
        ]

    def _proposed(self, name: str) -> Iterator[Rewrite]:
        shared = [suffix for suffix in _suffixes(name) if suffix in self.ending]
        for suffix in shared[:1]:
            for path in self.ending[suffix][:MAX_CANDIDATES]:
                if path != suffix:
                    yield Rewrite(name.removesuffix(suffix), path.removesuffix(suffix))
        for suffix in [suffix for suffix in shared if suffix in self.paths][:1]:
            yield Rewrite(name.removesuffix(suffix), "")


def _locate_rooted(
    tree: _Tree, names: set[str], per_name: int, checkout: str | None
) -> tuple[Targets, dict[str, str]]:
    """The names' targets, and those that may be from a second checkout or a dependency."""
    here = Rewrite(f"{checkout}/", "")
    if checkout and all(name.startswith(here.strip) for name in names):
        return _targets([(here, tree.fits(here, names))]), {}
    ranked = tree.rewrites(names)
    believed = [each for each in ranked if _mostly_fits(*each, names, per_name)]
    if checkout and (fits := tree.fits(here, names)):
        first = [(here, fits)]
    else:
        # Generated files can outnumber the repository's, so a root need not mostly fit.
        whole = [each for each in ranked if not each[0].add][:1]
        encloses = whole == ranked[:1] and any(
            r.strip.startswith(whole[0][0].strip) for r, _ in believed[:1]
        )
        first = whole if encloses or not believed else _tied(believed)
    if not first:
        return {}, {}
    targets = _targets(first)
    doubts: dict[str, str] = {}
    root, taken = first[0][0], [first[0][0].strip]
    for rewrite, fits in believed:
        fits = {n: path for n, path in fits.items() if not n.startswith(tuple(taken))}
        if not fits or rewrite.add not in ("", root.add):
            continue
        taken.append(rewrite.strip)
        if len(fits) >= CONVINCING or _last_folder(rewrite) == _last_folder(root):
            targets |= {name: [path] for name, path in fits.items()}
            continue
        doubts |= fits
        if root != here and set(fits.values()) == set(first[0][1].values()):
            doubts |= first[0][1]  # nothing speaks for one root over the other
    return {name: paths for name, paths in targets.items() if name not in doubts}, doubts


def _locate_relative(tree: _Tree, names: set[str], per_name: int) -> Targets:
    targets = {name: [name] for name in names & tree.paths}
    if len(targets) == len(names):
        return targets
    ranked = [each for each in tree.rewrites(names) if 2 * per_name * len(each[1]) > len(names)]
    targets |= _targets(_tied(ranked))
    # The report starts at several folders, if most of its names end some path.
    if 2 * per_name * len(names & tree.ending.keys()) > len(names):
        claimed = {path for paths in targets.values() for path in paths}
        for name in names - targets.keys():
            targets[name] = [path for path in tree.ending.get(name, ()) if path not in claimed]
    return targets


def _mostly_fits(rewrite: Rewrite, fits: dict[str, str], names: set[str], per_name: int) -> bool:
    rivals = names if rewrite.add else [name for name in names if name.startswith(rewrite.strip)]
    return 2 * per_name * len(fits) > len(rivals)


def _tied(ranked: Ranked) -> Ranked:
    """The best rewrite, and any that fit as many of the same names into another folder."""
    if not ranked or not ranked[0][0].add:
        return ranked[:1]
    best, most = ranked[0]
    return [(r, fits) for r, fits in ranked if r.strip == best.strip and len(fits) == len(most)]


def _targets(ranked: Ranked) -> Targets:
    targets: Targets = {}
    for _, fits in ranked:
        for name, path in fits.items():
            targets.setdefault(name, []).append(path)
    return targets


def _spellings(name: str, roots: list[str]) -> list[str]:
    if ROOTED.match(name) and not name.startswith("../"):
        return [posixpath.normpath(name)]
    return [posixpath.normpath(posixpath.join(root, name)) for root in roots or [""]]


def _as_imported(name: str) -> str:
    installed = INSTALLED.match(name)
    return (installed and installed["module"]) or name


def _suffixes(path: str) -> list[str]:
    """Longest first."""
    parts = path.rsplit("/", MAX_DEPTH)
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _last_folder(rewrite: Rewrite) -> str:
    return posixpath.basename(rewrite.strip.rstrip("/")).lower()
