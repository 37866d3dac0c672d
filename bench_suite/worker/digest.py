"""A benchmark's definition as a digest: its code and settings, but no comment or neighbour."""

import ast
import hashlib
import re
import sys
from collections import defaultdict
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from bench_suite.definition import Benchmark

SUITE = Path(__file__).parents[1] / "suite"
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Source:
    """One file's top-level statements, by the names that each binds or changes."""

    def __init__(self, module: Any) -> None:
        self.package = module.__package__
        self.tree = ast.parse(Path(module.__file__).read_bytes())
        self.statements: dict[str, list[ast.stmt]] = defaultdict(list)
        self.lambdas = [node for node in ast.walk(self.tree) if isinstance(node, ast.Lambda)]
        self.first_lines = {each: _first_line(each) for each in self.tree.body}
        for node in ast.walk(self.tree):
            if isinstance(node, Definition | ast.Module) and ast.get_docstring(node) is not None:
                del node.body[0]
            if isinstance(node, Definition):
                # Its axes count by their values, so that adding one edits no other row.
                node.decorator_list = [d for d in node.decorator_list if not _is_benchmark(d)]
        for statement in self.tree.body:
            for name in _bound(statement):
                self.statements[name].append(statement)

    def holding(self, code: Any) -> list[ast.AST]:
        line = code.co_firstlineno
        if code.co_qualname == "<lambda>":
            return [node for node in self.lambdas if node.lineno == line]
        return [s for s in self.tree.body if self.first_lines[s] <= line <= (s.end_lineno or 0)]


class Digests:
    def __init__(self, benchmark_paths: list[Path]) -> None:
        self.places = [*benchmark_paths, SUITE]
        self.sources: dict[str, Source] = {}

    def of(self, benchmark: Benchmark) -> str:
        parts: dict[ast.AST, str] = {}
        settings = [
            self._describe(benchmark.set_up, parts, own=True),
            self._describe(benchmark.arguments, parts),
            benchmark.gpu_only,
        ]
        return hashlib.sha256(repr((settings, sorted(parts.values()))).encode()).hexdigest()[:16]

    def _describe(self, value: Any, parts: dict[ast.AST, str], own: bool = False) -> str:
        if hasattr(value, "__code__"):
            if source := self._source(value.__module__, own):
                for node in source.holding(value.__code__):
                    self._follow(source, node, parts)
            captured = [cell.cell_contents for cell in value.__closure__ or ()] if own else []
            return self._describe([each for each in captured if each is not value], parts)
        if isinstance(value, dict | list | tuple | set | frozenset):
            items = value.items() if isinstance(value, dict) else value
            described = [self._describe(each, parts) for each in items]
            return repr(described if isinstance(value, list | tuple) else sorted(described))
        if hasattr(value, "dtype") and getattr(value, "ndim", 0) > 0:  # its values may be random
            return repr((value.shape, value.dtype))
        return re.sub(r" at 0x\w+| from '.*'", "", repr(value))

    def _source(self, name: str, own: bool = False) -> Source | None:
        """Only benchmark files count: the project's code is what is being compared."""
        module = sys.modules.get(name)
        file = getattr(module, "__file__", None)
        if not file or not file.endswith(".py"):
            return None
        if not own and not any(Path(file).is_relative_to(place) for place in self.places):
            return None
        if name not in self.sources:
            self.sources[name] = Source(module)
        return self.sources[name]

    def _follow(self, source: Source, node: ast.AST, parts: dict[ast.AST, str]) -> None:
        if node in parts:
            return
        parts[node] = ast.dump(node)
        used = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        for name in {*used, "*"}:
            self._follow_name(source, name, parts)

    def _follow_name(self, source: Source, name: str, parts: dict[ast.AST, str]) -> None:
        for statement in source.statements.get(name, []):
            if not isinstance(statement, ast.Import | ast.ImportFrom):
                self._follow(source, statement, parts)
                continue
            for alias in statement.names:
                if _bound_by(alias) == name and alias not in parts:
                    origin = _origin(statement, source.package)
                    parts[alias] = f"{origin}{alias.name}"
                    self._follow_import(origin, alias.name, parts)

    def _follow_import(self, origin: str, name: str, parts: dict[ast.AST, str]) -> None:
        module = origin.removesuffix(".")
        if whole := self._source(module if name == "*" else origin + name):
            self._follow(whole, whole.tree, parts)
        elif other := self._source(module):
            self._follow_name(other, name, parts)


def _origin(statement: ast.Import | ast.ImportFrom, package: str) -> str:
    if isinstance(statement, ast.Import):
        return ""
    return resolve_name("." * statement.level + (statement.module or ""), package) + "."


def _first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])


def _is_benchmark(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and ast.unparse(decorator.func).endswith("benchmark")


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, Definition):
        return {statement.name}
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            names.add(_bound_by(node))
        elif isinstance(node, Definition):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.update(each.id for each in ast.walk(node.value) if isinstance(each, ast.Name))
    return names
