"""Cobertura XML, as coverage.py, gcovr and others write it.

An XML parser spends a microsecond on each <line>. So a <lines> element in the usual spelling is
read by regular expressions, and the parser gets a processing instruction in its place. The parser
still decides whether the document is whole, and which class, if any, such an element belongs to.
"""

import functools
import re
from xml.parsers import expat

from service.analysis.coverage.lines import MAX_PATH, Branches, Reading
from service.errors import LockstepError
from service.formats import bounds

START = re.compile(rb"\s*+(?:<\?.*?\?>\s*+|<!--.*?-->\s*+)*+<(?:!DOCTYPE\s+)?coverage[\s>/]", re.S)
ATTRIBUTES = rb'(?: (?!hits=|number=)[a-z-]++="[^"<>&]*+")*+'
USUAL_LINES = re.compile(
    rb'<lines>(?:\s*+<line number="\d{1,18}+" hits="(?:0|[1-9]\d*+)"(?:/>|%b ?(?:/>|>\s*+'
    rb'<conditions>(?:\s*+<condition number="\d++"%b ?/>)*+\s*+</conditions>\s*+</line>)))++'
    rb"\s*+</lines>" % (ATTRIBUTES, ATTRIBUTES)
)
HIT = re.compile(rb'number="(\d++)" hits="[1-9]')
MISSED = re.compile(rb'number="(\d++)" hits="0')
BRANCHING = re.compile(rb'number="(\d++)" hits="\d++"( [^>]*?condition-coverage=[^>]*+)')
ATTRIBUTE = re.compile(r'([a-z-]+)="([^"]*)"')
CONDITIONS = re.compile(r"\(\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*\)")
MAX_SPELLINGS = 1_000_000  # any file may lie under any <source>


def read(data: bytes) -> Reading:
    data = data.lstrip()
    document = _Document()
    try:
        document.parse(USUAL_LINES.sub(document.set_aside, data))
    except expat.ExpatError:
        try:
            _Document().parse(data)  # for the line number in the file as it was written
        except expat.ExpatError as error:
            raise LockstepError(f"it is cut short, or is not XML: {error}") from None
        raise LockstepError("it has a <lines> element out of place") from None
    reading = document.reading
    reading.roots = list(dict.fromkeys(root.strip().replace("\\", "/") for root in reading.roots))
    if len(reading.roots) * len(reading.files) > MAX_SPELLINGS:
        raise LockstepError(f"its sources times its files pass the limit of {MAX_SPELLINGS:,}")
    return reading


class _Document:
    def __init__(self) -> None:
        self.reading = Reading()
        self.aside: dict[str, re.Match[bytes]] = {}
        self.open: list[str] = []
        self.name: str | None = None
        self.hit: list[int] = []
        self.missed: list[int] = []
        self.branches: dict[int, Branches] = {}

    def set_aside(self, lines: re.Match[bytes]) -> bytes:
        self.aside[str(lines.start())] = lines
        return b"<?lines %d?>" % lines.start()

    def parse(self, data: bytes) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self.doctype
        parser.StartElementHandler = self.start
        parser.EndElementHandler = self.end
        parser.CharacterDataHandler = self.text
        parser.ProcessingInstructionHandler = self.usual_lines
        try:
            bounds.parse_xml(parser, data)
        except (LookupError, ValueError) as error:  # an encoding that expat lacks
            raise LockstepError(f"its XML cannot be read: {error}") from None

    def doctype(self, name: str, system: str | None, public: str | None, subset: bool) -> None:
        if subset:
            raise LockstepError("its DOCTYPE declares entities or the like, which are not read")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.open.append(tag)
        if len(self.open) > bounds.MAX_XML_DEPTH:
            raise LockstepError(
                f"its elements nest deeper than the limit of {bounds.MAX_XML_DEPTH}"
            )
        if tag == "line" and self.name is not None:
            self.line(attributes)
        elif tag == "class":
            self.name = attributes.get("filename", "")
        elif tag == "source":
            self.reading.roots.append("")
        elif tag == "project":
            raise LockstepError("it is Clover XML: have the tool write Cobertura or LCOV")

    def end(self, tag: str) -> None:
        self.open.pop()
        if tag == "class" and self.name is not None:
            self.reading.add(self.name, self.hit, self.missed, self.branches)
            self.name, self.hit, self.missed, self.branches = None, [], [], {}

    def text(self, text: str) -> None:
        if self.open[-1] == "source":
            self.reading.roots[-1] = (self.reading.roots[-1] + text)[:MAX_PATH]

    def line(self, attributes: dict[str, str]) -> None:
        try:
            number, hits = int(attributes["number"]), float(attributes["hits"])
            if number < 0:
                raise ValueError
        except (KeyError, ValueError):
            raise LockstepError(f"a <line> of {self.name!r} lacks its number or hits") from None
        (self.hit if hits > 0 else self.missed).append(number)
        self.branch(number, _branches(attributes))

    def usual_lines(self, target: str, key: str) -> None:
        if self.name is None or not (lines := self.aside.pop(key, None)):
            return
        text = lines[0]
        self.hit += map(int, HIT.findall(text))
        self.missed += map(int, MISSED.findall(text))
        if b"condition-coverage" in text:
            for number, attributes in BRANCHING.findall(text):
                self.branch(int(number), _spelled_branches(attributes))

    def branch(self, line: int, branches: Branches | None) -> None:
        if branches:  # a line may be listed under its method too
            known = self.branches.get(line)
            self.branches[line] = known.merge(branches) if known else branches


@functools.lru_cache(maxsize=4096)
def _spelled_branches(attributes: bytes) -> Branches | None:
    return _branches(dict(ATTRIBUTE.findall(attributes.decode(errors="replace"))))


def _branches(attributes: dict[str, str]) -> Branches | None:
    if not (counts := CONDITIONS.search(attributes.get("condition-coverage", ""))):
        return None
    total = int(counts[2])
    taken = min(int(counts[1]), total)
    missed = frozenset(attributes.get("missing-branches", "").replace(",", " ").split())
    return Branches(total, taken, missed if len(missed) == total - taken else None)
