"""Finds and imports the benchmark files."""

import importlib
import pkgutil
import re
import sys
import traceback
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from bench_suite.definition import Benchmark, registered

MARK = re.compile(rb"bench_suite|@benchmark")
OWN_FOLDER = re.compile("bench|perf", re.IGNORECASE)


def benchmark_code(files_root: Path, paths: list[str]) -> list[Path]:
    """The files and folders that both sides take from the head.

    A folder such as the package itself also holds the code under test, so there only the files
    with benchmarks in them count.
    """
    places = []
    for path in map(Path, paths):
        if OWN_FOLDER.search(str(path)) or not (files_root / path).is_dir():
            places.append(path)
        else:
            places += [file for file in _files(files_root, path) if file.name != "__init__.py"]
    return places


def discover(
    files_root: Path, paths: list[Path], builtin: bool
) -> tuple[dict[str, Benchmark], dict[str, str]]:
    """The benchmarks by name, and what went wrong by file."""
    errors: dict[str, str] = {}
    if builtin:
        suite = importlib.import_module("bench_suite.suite")
        for module in pkgutil.iter_modules(suite.__path__):
            importlib.import_module(f"{suite.__name__}.{module.name}")
    for path in paths:
        if not (files_root / path).exists():
            errors[str(path)] = "no such file or folder"
            continue
        for file in _files(files_root, path):
            if error := _load(files_root, file):
                errors[str(file)] = error
                # The head's file may import what the base lacks. The base's own file then
                # serves, and the digests show which of its benchmarks are still the same.
                if files_root != Path.cwd() and file.exists():
                    _load(Path.cwd(), file)

    found: dict[str, Benchmark] = {}
    for benchmark in registered:
        first = found.setdefault(benchmark.name, benchmark)
        if _identity(first) != _identity(benchmark):
            errors[benchmark.name] = "two benchmarks have this name: put every axis in it"
    return {name: each for name, each in found.items() if name not in errors}, errors


def _identity(benchmark: Benchmark) -> tuple[object, ...]:
    """The same for a file that a neighbour has imported under a second name."""
    code = getattr(benchmark.set_up, "__code__", benchmark.set_up)
    return code, getattr(code, "co_filename", ""), benchmark.labels


def _files(files_root: Path, path: Path) -> list[Path]:
    """Those that hold benchmarks: scripts and other tools' benchmarks often lie among them."""
    place = files_root / path
    return [
        file.relative_to(files_root)
        for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])
        if MARK.search(file.read_bytes())
    ]


def _load(root: Path, file: Path) -> str | None:
    """Import a file under its dotted path, and say why if that failed."""
    name = ".".join(file.with_suffix("").parts).removesuffix(".__init__")
    if getattr(sys.modules.get(name), "__file__", None) == str(root / file):
        return None
    _offer_neighbours(root / file.parent)
    if not file.parent.parts:
        name = f"benchmarks_{name}"  # random.py must not take the place of the real one
    spec = spec_from_file_location(name, root / file)
    assert spec and spec.loader
    sys.modules[name] = module = module_from_spec(spec)
    before = len(registered)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the other files still run
        traceback.print_exc()
        registered[before:] = [
            each for each in registered[before:] if each.set_up.__module__ != name
        ]
        del sys.modules[name]
        return f"{type(error).__name__}: {error}"
    return None


_offered: list[str] = []


def _offer_neighbours(folder: Path) -> None:
    """Lets a file `import util` from beside it, though another folder has a util.py too."""
    earlier = set(_offered) - {str(folder)}
    for neighbour in folder.glob("*.py"):
        loaded = getattr(sys.modules.get(neighbour.stem), "__file__", None)
        if loaded and str(Path(loaded).parent) in earlier:
            del sys.modules[neighbour.stem]
    if str(folder) in _offered or str(folder) not in sys.path:
        libraries = [entry for entry in sys.path if entry not in _offered]
        _offered[:] = [str(folder), *(each for each in _offered if each in earlier)]
        sys.path[:] = libraries + _offered
