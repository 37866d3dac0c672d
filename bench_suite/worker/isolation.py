"""Keeps a worker on its own side's code, and proves that it stayed there.

Both sides importing one copy of the project would read as a false "unchanged".
"""

import filecmp
import json
import os
import site
import sys
from collections.abc import Sequence
from functools import cached_property
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlparse

from bench_suite.definition import Benchmark

OWN_FOLDER = Path(__file__).parents[1]


class WrongSide(Exception):
    pass


class Isolation:
    def __init__(
        self, root: Path, foreign: list[Path], benchmark_paths: list[Path], installed: bool
    ) -> None:
        self.root = root
        self.installed = installed  # whether set-up made this side an environment
        # The other side, and the user's own checkouts, of which one may lie within another.
        self.foreign = sorted(foreign, key=lambda path: -len(path.parts))
        self.benchmark_paths = benchmark_paths  # the head's, on both sides
        files_root = Path(os.environ["LOCKSTEP_BENCHMARKS_ROOT"])
        self.benchmark_packages = {
            ".".join(path.relative_to(files_root).parts): path
            for path in benchmark_paths
            if path.is_dir() and path != files_root
        }
        self.own_files = [root / path.relative_to(files_root) for path in benchmark_paths]
        # A virtual environment often lies inside the checkout, and is no part of the project.
        libraries = [Path(each) for each in (*site.getsitepackages(), site.getusersitepackages())]
        self.exempt = [*benchmark_paths, *self.own_files, *libraries, OWN_FOLDER]
        self.seen: set[str] = set()
        self.opened: set[str] = set()
        self.opened_on_import: set[str] | None = None
        self.starts_programs = False
        self.loads_project = False

    def install(self) -> None:
        """Where set-up has installed the project, its built copy must win over the sources."""
        sources = [str(path) for path in (self.root / "src", self.root) if path.is_dir()]
        inherited = [str(self._own(Path(entry)) or entry) for entry in sys.path]
        sys.path[:] = inherited + sources if self.installed else sources + inherited
        for entry in [] if self.installed else reversed(sys.path):
            if Path(entry).is_relative_to(self.root):
                _tell_children(entry)
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Turns an editable install's answer, or a path that a benchmark added, to this side."""
        if folder := self.benchmark_packages.get(name):
            return PathFinder.find_spec(name, [str(folder.parent)])
        finders = (each for each in sys.meta_path if each is not self)
        answers = (each.find_spec(name, path, target) for each in finders)
        spec = next(filter(None, answers), None)
        if spec is None:
            return None
        locations = list(spec.submodule_search_locations or [])
        place = locations[0] if locations else spec.origin if spec.has_location else None
        own = self._own(Path(place)) if place else None
        if own is None:
            return spec
        if found := PathFinder.find_spec(name, [str(own.parent)]):
            if "." not in name:
                _tell_children(str(own.parent))
            return found
        if (own / "__init__.py").exists():  # a folder that is installed under another name
            return spec_from_file_location(name, own / "__init__.py")
        raise ModuleNotFoundError(
            f"{name} is in {place} but not in this commit: if it is built, give "
            "lockstep.toml a `setup` that builds it"
        )

    def stands_in(self, benchmark: Benchmark) -> bool:
        """Whether it came from this side's own file, since the head's would not load here."""
        file = Path(getattr(sys.modules.get(benchmark.set_up.__module__), "__file__", None) or "")
        own, heads = (
            any(map(file.is_relative_to, each)) for each in (self.own_files, self.benchmark_paths)
        )
        return own and not heads

    def watch_files(self) -> None:
        """Kernels read as text, libraries loaded by ctypes and programs are project code too."""

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in ("open", "ctypes.dlopen") and isinstance(arguments[0], str | os.PathLike):
                self.opened.add(os.path.abspath(arguments[0]))  # noqa: PTH100
            elif event in ("subprocess.Popen", "os.system"):
                self.starts_programs = True

        sys.addaudithook(hook)

    def begin(self) -> None:
        """What one benchmark opened is no fault of the next. What their files opened is."""
        if self.opened_on_import is None:
            self.opened_on_import = self.opened
        self.opened, self.starts_programs = set(self.opened_on_import), False

    def verify(self, benchmark: Benchmark) -> bool:
        """Raise if anything came from another copy. Says whether the project's code has run."""
        modules = (vars(each).get("__file__") for each in _modules())
        opened = (each for each in self.opened if not each.endswith(".pyc"))
        for file in {*filter(None, modules), *opened} - self.seen:
            path = Path(file)
            if (own := self._own(path)) and path.is_file() and not _same(path, own):
                raise WrongSide(
                    f"it read {path}, another copy's file: name the project's files from the "
                    "current folder, not from __file__"
                )
            self.seen.add(file)
            in_sources = path.is_relative_to(self.root) and not self._is_exempt(path)
            self.loads_project |= in_sources or path in self._installed_files
        built_in = benchmark.set_up.__module__.startswith("bench_suite.")
        # What a program runs, or what set-up built and installed, is past knowing.
        self.loads_project |= (self.starts_programs or self.installed) and not built_in
        return self.loads_project

    def _is_exempt(self, path: Path) -> bool:
        return any(path.is_relative_to(each) for each in self.exempt)

    def _own(self, path: Path) -> Path | None:
        """This side's counterpart of a path in another copy of the project."""
        for other in self.foreign:
            if str(path).startswith(str(other)) and path.is_relative_to(other):
                if path.is_relative_to(self.root) or self._is_exempt(path):
                    return None
                return self.root / path.relative_to(other)
        return None

    @cached_property
    def _installed_files(self) -> set[Path]:
        """What set-up installed from this side's sources."""
        files: set[Path] = set()
        for distribution in metadata.distributions():
            url = json.loads(distribution.read_text("direct_url.json") or "{}").get("url", "")
            if Path(unquote(urlparse(url).path)).is_relative_to(self.root):
                files.update(Path(file.locate()) for file in distribution.files or [])
        return files


def _tell_children(folder: str) -> None:
    """A Python process that a benchmark starts must find this side first too."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys([folder, *entries])))


def _modules() -> list[ModuleType]:
    """Lazy modules load when they are asked anything, so only plain ones are asked."""
    return [each for each in list(sys.modules.values()) if type(each) is ModuleType]


def _same(one: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(one, other, shallow=False)
