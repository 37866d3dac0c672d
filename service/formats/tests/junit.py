"""JUnit XML, as pytest, ReTestItems, TestReports, GoogleTest, CTest and Surefire write it.

The counts in its headers are often of something else, so only the test cases are read.
"""

import re
import zlib
from xml.parsers import expat

from service.analysis.tests import Case, Outcome, merge_attempt
from service.errors import LockstepError
from service.formats import bounds
from service.formats.tests import fields

FIRST_ELEMENT = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*(?:\[.*?\])?\s*>)*+<testsuites?\b",
    re.DOTALL,
)
# XML forbids the escape character, yet coloured output gets into messages.
COLOURS = (
    re.compile(rb"\x1b(?:\[[\d;]*[A-Za-z])?"),
    re.compile(rb"&#(?:27|x1[bB]);(?:\[[\d;]*m)?"),
)
PYTEST_CAUSE = re.compile(r"^ *E(?: {3}| |$)(.*)", re.MULTILINE)
PYTEST_PLACE = re.compile(r"\S+:\d+: \w+")
FAILURES = ("failure", "error")
SKIPS = ("skipped", "skip")
EARLIER_FAILURES = ("flakyFailure", "flakyError")
NOT_RUN = {"notrun", "disabled", "skipped"}


def recognises(data: bytes) -> bool:
    return FIRST_ELEMENT.match(data, 0, 2**16) is not None


def read(data: bytes) -> list[Case]:
    for pattern in COLOURS:
        data = bounds.without(pattern, data)
    data = data.lstrip()
    reader = _Reader()
    try:
        bounds.parse_xml(reader.parser, data)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise LockstepError(f"its XML is malformed or cut short ({error})") from None
    return list(reader.cases.values())


class _Reader:
    """Holds one test case's text at a time, and none of a passing test's output."""

    def __init__(self) -> None:
        self.cases: dict[str, Case] = {}
        self.origins: dict[str, str] = {}  # by name: the suite and id of the first to bear it
        self.namesakes: dict[str, dict[str, str]] = {}  # by name: a unique name for each origin
        self.elements = 0
        self.depth = 0
        self.suites = [""]
        self.case: Case | None = None
        self.origin = ""
        self.summary = ""
        self.text: list[str] = []
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self.start
        self.parser.EndElementHandler = self.end
        self.parser.EntityDeclHandler = self.parser.AttlistDeclHandler = self.refuse_declaration

    def refuse_declaration(self, *_: object) -> None:
        raise LockstepError("it declares XML entities or attributes, which no test report needs")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth > bounds.MAX_XML_DEPTH:
            raise LockstepError(f"its XML nests more than {bounds.MAX_XML_DEPTH} deep")
        case = self.case
        if tag == "testcase":
            self.start_case(attributes)
        elif tag == "testsuite":
            self.suites.append(attributes.get("name", "")[: fields.MAX_NAME])
        elif case is None:
            if tag in FAILURES:  # of the suite itself, as when its set-up crashes
                self.start_case({"name": "(outside any test)"})
                self.depth -= 1
                self.start(tag, attributes)
        elif tag in FAILURES or tag in EARLIER_FAILURES:
            if tag in EARLIER_FAILURES:
                case.flaky = True
            elif case.outcome != "failed":
                case.outcome, case.message = "failed", ""
            self.summary = attributes.get("message", "")
            self.parser.CharacterDataHandler = self.text.append
        elif tag in SKIPS and case.outcome != "failed":
            case.outcome, case.message = "skipped", fields.message(attributes.get("message", ""))
        elif tag == "system-out" and case.outcome == "failed" and not case.message:
            self.parser.CharacterDataHandler = self.text.append  # all that CTest says of it
        elif tag == "property":
            if attributes.get("name") == "dd_tags[perf.gctime]":
                case.gc_seconds = fields.number(attributes.get("value"))
            elif attributes.get("name") == "dd_tags[perf.bytes]":
                case.allocated_bytes = fields.size(attributes.get("value"))

    def start_case(self, attributes: dict[str, str]) -> None:
        if self.case:
            self.end_case()
        self.elements += 1
        if self.elements > fields.MAX_TESTS:
            raise fields.too_many()
        get, suite = attributes.get, self.suites[-1]
        name, group = get("name") or "(unnamed)", get("classname", suite)
        if group and group != name:
            name = f"{group}::{name}"
        if len(name) > fields.MAX_NAME:
            name = f"{name[: fields.MAX_NAME]}…{zlib.crc32(name.encode()):08x}"
        self.origin = f"{suite} {get('id')}" if "id" in attributes else suite
        outcome: Outcome = "skipped" if get("status") in NOT_RUN else "passed"
        self.case = Case(name, outcome, "", False, fields.number(get("time")))

    def end(self, tag: str) -> None:
        self.depth -= 1
        if tag == "testcase":
            self.end_case()
        elif tag in ("testsuite", "testsuites"):
            self.end_case()
            if tag == "testsuite":
                self.suites.pop()
        elif self.case and self.parser.CharacterDataHandler:
            self.parser.CharacterDataHandler = None
            text = "".join(self.text)
            text = text[-fields.MAX_MESSAGE :] if tag == "system-out" else text
            if len(self.case.message) < fields.MAX_MESSAGE:
                cause = _cause(self.summary, text)
                self.case.message = fields.message(f"{self.case.message}\n{cause}")
            self.summary = ""
            self.text.clear()

    def end_case(self) -> None:
        case, self.case = self.case, None
        if case is None:
            return
        if case.name in self.cases:
            case = self.recurring(case)
        else:
            self.origins[case.name] = self.origin
        self.cases[case.name] = case

    def recurring(self, case: Case) -> Case:
        """A name recurs for a retry, unless a suite or an id tells the two apart."""
        first = {self.origins.get(case.name, self.origin): case.name}
        names = self.namesakes.setdefault(case.name, first)
        case.name = names.setdefault(self.origin, f"{case.name} #{len(names) + 1}")
        earlier = self.cases.get(case.name)
        if earlier is None:
            return case
        if self.suites[-1] == "pytest" and earlier.outcome == "passed":
            # pytest-rerunfailures leaves failed attempts blank.
            earlier.outcome, earlier.flaky = "failed", False
        return merge_attempt(earlier, case)


def _cause(summary: str, body: str) -> str:
    """What went wrong, first: pytest's traceback starts with the test's source instead."""
    if marked := PYTEST_CAUSE.findall(body):
        place = PYTEST_PLACE.fullmatch(body.rstrip().rpartition("\n")[2][:500])
        return fields.message("\n".join(marked)) + (f"\n{place[0]}" if place else "")
    summary, body = fields.message(summary), fields.message(body)
    if not summary or " ".join(summary.split()) in " ".join(body.split()):
        return body
    return f"{summary}\n{body}"
