"""What coverage needs from source text: marked lines, and functions. Blocks follow indentation."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from service.analysis.coverage.lines import MAX_LINE, line_set

# CoverageTools.jl's spelling, which LCOV_EXCL_LINE and its kin also contain.
STANDARD_MARKER = b"COV_EXCL_"
C_FAMILY = {".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".hip"}
LANGUAGES = C_FAMILY | {".py", ".pyx", ".jl", ".rs", ".go", ".js", ".ts", ".f90", ".cl", ".metal"}
NOT_LIBRARY = re.compile(
    r"(?:^|/)(?:(?:tests?|docs?|examples?|bench(?:marks?)?|perf)/|test_[^/]*$|[^/]*_test\.\w+$"
    r"|(?:conftest|setup|noxfile)\.py$)"
)
COMMENTS = (b"#", b"//", b"/*", b"* ", b"*/")
CONTINUATIONS = (b")", b"]", b"{")
CLOSER = re.compile(rb"end\b|\}")
JULIA_NAME = rb"(?P<name>[\w.!\x80-\xff]++(?::?\(?[-+*/\\^<>=!&|%]++\)?)?|\([^()]*+\))"
JULIA_FUNCTION = re.compile(
    rb"\s*+(?:[\w.]*+@[\w.]++\s++)*+(?:(?:function|macro)\s++|(?=.*\)(?:::\S++|\s++where\s[^=]++)?"
    rb"\s*+=(?![=>])))" + JULIA_NAME + rb"(?:\{.*?\})?\("
)
C_FUNCTION = re.compile(
    rb"\s*+(?!(?:else|return|case|new|throw|do)\b)(?:[\w:<>,*&]++\s++)++[*&]*+"
    rb"(?!(?:if|for|while|switch|catch|constexpr)\b)(?P<name>[\w:~]++)\s*+\([^;]*+$"
)
LONGEST_DEFINITION = 400


class Function(NamedTuple):
    name: str
    first: int
    last: int


def suffix(path: str) -> str:
    return path[path.rfind(".") :].lower() if "." in path else ""


def is_library(path: str) -> bool:
    return suffix(path) in LANGUAGES and not NOT_LIBRARY.search(path)


def code_lines(source: bytes) -> int:
    return line_set([n for n, line in enumerate(_lines(source), 1) if _is_code(line)])


def marked_lines(source: bytes, markers: Sequence[bytes]) -> int:
    """The lines that a marker leaves out."""
    if STANDARD_MARKER not in source and not any(marker in source for marker in markers):
        return 0
    lines, marked, in_region, block_end = _lines(source), [], False, 0
    for number, line in enumerate(lines, 1):
        in_region |= STANDARD_MARKER + b"START" in line
        if number > block_end and any(marker in line for marker in markers):
            block_end = _block_end(lines, number)
        if in_region or number <= block_end or STANDARD_MARKER + b"LINE" in line:
            marked.append(number)
        in_region &= STANDARD_MARKER + b"STOP" not in line
    return line_set(marked)


def functions(path: str, source: bytes) -> Iterator[Function]:
    """The outermost functions, in languages whose reports omit what was never compiled."""
    if not (form := JULIA_FUNCTION if suffix(path) == ".jl" else None):
        if suffix(path) not in C_FAMILY:
            return
        form = C_FUNCTION
    lines, last, in_docstring = _lines(source), 0, False
    for number, line in enumerate(lines, 1):
        if number > last and not in_docstring and (found := form.match(line[:LONGEST_DEFINITION])):
            last = _block_end(lines, number)
            if form is JULIA_FUNCTION or any(b"{" in each for each in lines[number - 1 : last]):
                yield Function(found["name"].decode(errors="replace"), number, last)
        in_docstring ^= line.count(b'"""') % 2 == 1


def _lines(source: bytes) -> list[bytes]:
    return source.split(b"\n", MAX_LINE)[:MAX_LINE]


def _is_code(line: bytes) -> bool:
    text = line.strip()
    return bool(text) and not text.startswith(COMMENTS)


def _block_end(lines: list[bytes], first: int) -> int:
    """The last line of the block that line `first` opens, or that it decorates or comments."""
    opening = lines[first - 1]
    depth, last = _indent(opening), first
    leads = not _is_code(opening) or _is_decorator(opening)
    in_string = opening.count(b'"""') % 2 == 1
    for number in range(first + 1, len(lines) + 1):
        line = lines[number - 1]
        inside, in_string = in_string, in_string ^ (line.count(b'"""') % 2 == 1)
        if not inside and not _is_code(line):
            continue
        if not inside and _indent(line) <= depth:
            text = line.lstrip()
            if _indent(line) < depth:
                break
            if CLOSER.match(text):
                return number
            if not text.startswith(CONTINUATIONS):
                if not leads:
                    break
                leads = _is_decorator(line)
        last = number
    return last


def _is_decorator(line: bytes) -> bool:
    """`@jit` or `@jit(...)` alone, and not a Julia macro with its argument."""
    return bool(re.match(rb"\s*@[\w.]+(?:\(|\s*(?:#|$))", line))


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())
